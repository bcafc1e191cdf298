// listen TYPE TOPIC: takes each message and does nothing with it, but to print its stamp and the time.
//
// It first prints an empty line, when it has found a publisher. SIGINT ends it.
#include <malloc.h>
#include <signal.h>

#include "probe.h"

static volatile sig_atomic_t is_stopping;

static void stop(int number) { is_stopping = number; }

int main(int count, char **words) {
    REQUIRE(count == 3, "usage: listen TYPE TOPIC");
    signal(SIGINT, stop);
    // As in the node, freed images are not given back to the kernel.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);

    start_ros("listener");
    rcl_subscription_t subscription = rcl_get_zero_initialized_subscription();
    rcl_subscription_options_t options = rcl_subscription_get_default_options();
    options.qos = rmw_qos_profile_sensor_data;
    options.qos.depth = 100;
    CHECK(rcl_subscription_init(&subscription, &node, type_support(words[1]), words[2], &options));
    rcl_wait_set_t wait_set = rcl_get_zero_initialized_wait_set();
    CHECK(rcl_wait_set_init(&wait_set, 1, 0, 0, 0, 0, 0, &context, rcl_get_default_allocator()));
    for (size_t publishers = 0; !publishers && !is_stopping; usleep(10000)) {
        CHECK(rcl_subscription_get_publisher_count(&subscription, &publishers));
    }
    puts("");
    fflush(stdout);

    Stamp *message = call_generated(words[1], "rosidl_generator_c", "", "__create");
    while (!is_stopping) {
        CHECK(rcl_wait_set_clear(&wait_set));
        CHECK(rcl_wait_set_add_subscription(&wait_set, &subscription, NULL));
        if (rcl_wait(&wait_set, NS_PER_S / 10) != RCL_RET_OK) continue;
        while (rcl_take(&subscription, message, NULL, NULL) == RCL_RET_OK) {
            printf("%" PRId64 " %" PRId64 "\n", message->sec * NS_PER_S + message->nanosec, now_ns());
        }
    }
    CHECK(rcl_wait_set_fini(&wait_set));
    CHECK(rcl_subscription_fini(&subscription, &node));
    stop_ros();
}
