/* `heeler _gpus`: prints how many GPUs workers would see, for heeler.spawn() and heeler.fork().
 *
 * With --follow it follows their health for the agent, whose packet socket is its standard input. Each packet
 * from there is a question, and holds the time. It sends a survey for each, and whenever there is an Xid. */
#include <poll.h>
#include <stdio.h>

#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "model/codec.h"
#include "node/launch/gpu.h"
#include "node/launch/gpu_sensors.h"

#define XID_GAP_MILLISECONDS 1000

static bool send_survey(GpuSensors *sensors, Nanos asked) {
    AUTO_MODEL GpuSurvey *survey = gpu_sensors_survey(sensors);
    survey->asked = asked;
    AUTO_BUFFER Buffer text = {0};
    model_encode(&text, survey, LAYOUT_COMPACT);
    return write(STDIN_FILENO, text.data, text.length) > 0;
}

static int follow(void) {
    static GpuList visible;
    static GpuSensors sensors;
    Error ignored;
    if (gpu_cuda_is_turned_off() || !gpu_list_visible(&visible, &ignored) ||
        !gpu_sensors_open(&sensors, &visible))
        return GPUS_HAVE_NO_SENSORS;
    gpu_sensors_follow_xids(&sensors);
    gpu_sensors_read(&sensors);
    Nanos asked = 0;
    for (bool is_heard = send_survey(&sensors, asked); is_heard;) {
        bool is_asked = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, XID_GAP_MILLISECONDS) > 0;
        /* These go first, since a GPU that has failed may never give its counts. */
        if (gpu_sensors_take_xids(&sensors))
            is_heard = send_survey(&sensors, asked);
        if (is_asked) {
            gpu_sensors_read(&sensors);
            is_heard =
                read(STDIN_FILENO, &asked, sizeof asked) == sizeof asked && send_survey(&sensors, asked);
        }
    }
    return 0;
}

int command_gpus(int argc, char **argv) {
    if (argc > 1 && text_equal(argv[1], "--follow"))
        return follow();
    Error why_none;
    int count = gpu_count(&why_none);
    if (count < 0)
        say("warning: cannot count this machine's GPUs, so workers are given none: %s", why_none.text);
    return printf("%d\n", MAX(count, 0)) < 0;
}
