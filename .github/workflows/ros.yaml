name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  colcon:
    name: ${{ matrix.distribution }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        distribution: [jazzy, kilted, lyrical]
    container:
      image: ros:${{ matrix.distribution }}-ros-base
      # Real-time priority for the ros2_control tests, and room for Fast DDS's shared memory.
      options: --cap-add=sys_nice --ulimit rtprio=99 --shm-size=1g
    env:
      ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
      ROBODYN_REQUIRE_ROS: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install the dependencies
        run: |
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths . robodyn_msgs --ignore-src --default-yes
          # The tests read and write bags. rosbags has only a pip key, which rosdep refuses.
          apt-get install --yes python3-pip
          python3 -m pip install --break-system-packages 'rosbags>=0.11'
      - name: Build
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          colcon build
      - name: Test
        run: |
          # shellcheck source=/dev/null
          source install/setup.bash
          colcon test --event-handlers console_direct+ --return-code-on-test-failure
          colcon test-result --verbose
