<!-- A light arm, for which a part of 1.5 kg is a fifth of its own mass. -->
<mujoco model="three_joints">
  <default>
    <joint axis="0 1 0" range="-170 170" armature="0.2" damping="1.5" frictionloss="0.8"/>
    <geom type="capsule" size="0.03"/>
    <motor ctrlrange="-80 80"/>
  </default>
  <worldbody>
    <body name="column" pos="0 0 0.1">
      <joint name="pan" axis="0 0 1"/><geom fromto="0 0 0 0 0 0.2" mass="3"/>
      <body name="upper" pos="0 0 0.2">
        <joint name="lift"/><geom fromto="0 0 0 0.4 0 0" mass="2.5"/>
        <body name="fore" pos="0.4 0 0">
          <joint name="elbow" armature="0.1"/><geom fromto="0 0 0 0.3 0 0" mass="1.5"/>
          <site name="tool" pos="0.35 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="pan"/><motor joint="lift"/><motor joint="elbow" ctrlrange="-40 40"/></actuator>
  <keyframe><key name="home" qpos="0 -0.6 1.2"/></keyframe>
</mujoco>
