# Lets plain `colcon build` call cargo.
cmake_minimum_required(VERSION 3.18)
project(rigodom)

find_package(ament_cmake REQUIRED)
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
  message(FATAL_ERROR "cargo was not found: install Rust with rustup")
endif()

set(TARGET_DIR "${CMAKE_BINARY_DIR}/target")
if(DEFINED ENV{CARGO_TARGET_DIR})
  get_filename_component(TARGET_DIR "$ENV{CARGO_TARGET_DIR}" ABSOLUTE BASE_DIR "${CMAKE_SOURCE_DIR}")
endif()

# Always a release build: no other keeps up with a camera. r2r finds ROS through AMENT_PREFIX_PATH, and would
# generate its bindings again whenever colcon changes CMAKE_PREFIX_PATH.
add_custom_target(cargo ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=CMAKE_PREFIX_PATH
          "${CARGO}" build --release --locked --features ros --target-dir "${TARGET_DIR}"
  WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

install(PROGRAMS "${TARGET_DIR}/release/rigodom_node" "${TARGET_DIR}/release/rigodom" DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS "${TARGET_DIR}/release/rigodom" DESTINATION bin)
install(DIRECTORY config docs launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_package()
