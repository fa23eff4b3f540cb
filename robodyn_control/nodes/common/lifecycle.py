"""The controller node's lifecycle."""

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode

from robodyn_control.errors import one_line
from robodyn_control.nodes.common.node import RobotNode


class ManagedNode(RobotNode, LifecycleNode):
    """It configures itself, so that one ``ros2 lifecycle set NODE activate`` starts it."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        service = next(service for service in self.services if service.srv_type is ChangeState)
        self._change_state, service.callback = service.callback, self._guarded_change

    def start(self, activate: bool) -> None:
        """Call this before the loop runs: a process's first log message takes some 100 ms."""
        hint = f"; start with: ros2 lifecycle set {self.get_fully_qualified_name()} activate"
        self.get_logger().info("ready" if activate else f"ready{hint}")
        self.trigger_configure()
        if activate:
            self.trigger_activate()

    def _guarded_change(
        self, request: ChangeState.Request, response: ChangeState.Response
    ) -> ChangeState.Response:
        """rclpy raises when asked to activate an active node, say, and that would end the process."""
        try:
            return self._change_state(request, response)
        except RuntimeError as error:
            self.get_logger().warning(f"refused a transition: {one_line(error)}")
            return ChangeState.Response(success=False)
