# shellcheck shell=bash
# Sourced from the project's root by the scripts that need ROS.

# Keeps the ROS 2 that is sourced, or else installs and sources the pinned one. Returns 3 where that does not fit.
use_ros() {
    [[ -n ${ROS_DISTRO:-} && -n ${AMENT_PREFIX_PATH:-} ]] && return
    scripts/ros/setup .ros || return
    # shellcheck source=/dev/null
    . .ros/env.sh
}

# Where cargo puts the executables.
RIGODOM_BIN=$(realpath -m "${CARGO_TARGET_DIR:-target}")/release
export RIGODOM_BIN
