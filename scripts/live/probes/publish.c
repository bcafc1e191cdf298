// publish DESCRIPTOR TYPE TOPIC [TYPE TOPIC ...]: a camera driver that plays serialized messages from an open file.
//
// Standard input has a line for each call: when it is due, the topic's number, the message's offset and length in the
// file, and its new stamp. At its end the calls are made, and for each the time at which it began is printed.
#include <sys/mman.h>

#include "probe.h"

enum { MAX_TOPICS = 16, CDR_HEADER_BYTES = 4 };

typedef struct {
    int64_t due_ns, topic, offset, length, stamp_ns, began_ns;
} Call;

int main(int count, char **words) {
    int topics = (count - 2) / 2;
    REQUIRE(topics > 0 && topics <= MAX_TOPICS, "usage: publish DESCRIPTOR TYPE TOPIC [TYPE TOPIC ...]");
    int file = atoi(words[1]);
    uint8_t *tape = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    REQUIRE(tape != MAP_FAILED, "the file cannot be mapped");

    start_ros("publisher");
    rcl_publisher_t publishers[MAX_TOPICS];
    rcl_publisher_options_t options = rcl_publisher_get_default_options();
    options.qos = rmw_qos_profile_sensor_data;
    for (int topic = 0; topic < topics; topic++) {
        char **named = &words[2 + 2 * topic];
        publishers[topic] = rcl_get_zero_initialized_publisher();
        CHECK(rcl_publisher_init(&publishers[topic], &node, type_support(named[0]), named[1], &options));
    }

    Call *calls = NULL, next;
    size_t length = 0;
    const char *line = "%" SCNd64 "%" SCNd64 "%" SCNd64 "%" SCNd64 "%" SCNd64;
    while (scanf(line, &next.due_ns, &next.topic, &next.offset, &next.length, &next.stamp_ns) == 5) {
        REQUIRE(calls = realloc(calls, (length + 1) * sizeof next), "out of memory");
        calls[length++] = next;
    }
    for (Call *call = calls; call < calls + length; call++) {
        Stamp stamp = {call->stamp_ns / NS_PER_S, call->stamp_ns % NS_PER_S};
        memcpy(tape + call->offset + CDR_HEADER_BYTES, &stamp, sizeof stamp);
        rcl_serialized_message_t message = {tape + call->offset, call->length, call->length, rcl_get_default_allocator()};
        struct timespec due = {call->due_ns / NS_PER_S, call->due_ns % NS_PER_S};
        if (now_ns() < call->due_ns) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        call->began_ns = now_ns();
        CHECK(rcl_publish_serialized_message(&publishers[call->topic], &message, NULL));
    }

    // The last images are still in this process's shared memory.
    sleep(1);
    for (size_t call = 0; call < length; call++) printf("%" PRId64 "\n", calls[call].began_ns);
    for (int topic = 0; topic < topics; topic++) CHECK(rcl_publisher_fini(&publishers[topic], &node));
    stop_ros();
}
