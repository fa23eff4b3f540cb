"""A small arm in the style of published MJCF models: a scene that includes it, classes, and a gripper."""

ARM = """<mujoco model="little">
  <compiler angle="degree" autolimits="true"/>
  <default>
    <default class="arm">
      <joint axis="0 1 0" range="-170 170" armature="0.2" damping="1.5" frictionloss="0.8"/>
      <geom type="capsule" size="0.03"/>
      <position kp="1500" kv="90" forcerange="-80 80"/>
      <default class="small"><joint armature="0.1"/><position forcerange="-40 40"/></default>
    </default>
  </default>
  <worldbody>
    <body name="column" pos="0 0 0.1" childclass="arm">
      <joint name="pan" axis="0 0 1"/><geom fromto="0 0 0 0 0 0.2" mass="3"/>
      <body name="upper" pos="0 0 0.2">
        <joint name="lift"/><geom fromto="0 0 0 0.4 0 0" mass="2.5"/>
        <body name="fore" pos="0.4 0 0">
          <joint name="elbow" class="small"/><geom fromto="0 0 0 0.3 0 0" mass="1.5"/>
          <site name="camera" pos="0.1 0 0.05"/><site name="tool" pos="0.35 0 0"/>
          <body name="left_finger" pos="0.32 0.02 0">
            <joint name="finger" type="slide" range="0 0.03"/><geom type="sphere" size="0.01" mass="0.1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position class="arm" joint="pan"/><position class="arm" joint="lift"/>
    <position class="small" joint="elbow"/><position joint="finger" kp="100"/>
  </actuator>
</mujoco>"""
SCENE = """<mujoco model="cell">
  <include file="arm.xml"/>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <body name="part" pos="0 -0.9 0.03"><freejoint/><geom type="box" size="0.03 0.03 0.03"/></body>
  </worldbody>
  <keyframe><key name="home" qpos="0 -0.6 1.2 0.01 0 -0.9 0.03 1 0 0 0"/></keyframe>
</mujoco>"""


def write_scene(folder, arm=ARM):
    (folder / "arm.xml").write_text(arm)
    (folder / "scene.xml").write_text(SCENE)
    return folder / "scene.xml"
