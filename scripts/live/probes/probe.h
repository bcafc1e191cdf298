// What the benchmark's publisher and listener share. They are in C, as Python would take longer than the node.
#pragma once

#include <dlfcn.h>
#include <inttypes.h>
#include <rcl/error_handling.h>
#include <rcl/rcl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S INT64_C(1000000000)
#define REQUIRE(holds, cause) \
    do { if (!(holds)) { fprintf(stderr, "%s failed: %s\n", #holds, cause); exit(1); } } while (0)
#define CHECK(call) REQUIRE((call) == RCL_RET_OK, rcl_get_error_string().str)

// How every message here begins.
typedef struct {
    int32_t sec;
    uint32_t nanosec;
} Stamp;

static rcl_context_t context;
static rcl_node_t node;

// The clock of Python's time.monotonic_ns.
static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void start_ros(const char *role) {
    char name[64];
    snprintf(name, sizeof name, "%s_%d", role, getpid());
    rcl_init_options_t options = rcl_get_zero_initialized_init_options();
    CHECK(rcl_init_options_init(&options, rcl_get_default_allocator()));
    CHECK(rcl_init(0, NULL, &options, &context));
    rcl_node_options_t node_options = rcl_node_get_default_options();
    CHECK(rcl_node_init(&node, name, "", &context, &node_options));
}

static void stop_ros(void) {
    CHECK(rcl_node_fini(&node));
    CHECK(rcl_shutdown(&context));
    CHECK(rcl_context_fini(&context));
}

// Calls a function that rosidl has generated for a type such as sensor_msgs/msg/Image.
static void *call_generated(const char *type, const char *generator, const char *prefix, const char *suffix) {
    char package[64], message[64], name[256];
    REQUIRE(sscanf(type, "%63[^/]/msg/%63s", package, message) == 2, type);
    snprintf(name, sizeof name, "lib%s__%s.so", package, generator);
    void *library = dlopen(name, RTLD_NOW);
    REQUIRE(library, dlerror());
    snprintf(name, sizeof name, "%s%s__msg__%s%s", prefix, package, message, suffix);
    void *(*function)(void) = dlsym(library, name);
    REQUIRE(function, dlerror());
    return function();
}

static const rosidl_message_type_support_t *type_support(const char *type) {
    return call_generated(type, "rosidl_typesupport_c", "rosidl_typesupport_c__get_message_type_support_handle__", "");
}
