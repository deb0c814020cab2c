/* `heeler _record`: reads the agent's request, samples its ranks, and prints the recording. */
#include "base/exit_code.h"
#include "base/file.h"
#include "base/say.h"
#include "cli/commands.h"
#include "model/codec.h"
#include "node/sampler/sampler.h"

int command_record(int argc, char **argv) {
    (void)argc;
    (void)argv;
    AUTO_BUFFER Buffer text = {0};
    (void)fd_read_all(STDIN_FILENO, SIZE_MAX, &text);
    Error error;
    AUTO_MODEL ProbeRequest *request = MODEL_DECODE(ProbeRequest, text.data, text.length, &error);
    if (!request) {
        say("the sampler cannot use its request: %s", error.text);
        return EXIT_USAGE;
    }
    buffer_release(&text);
    AUTO_MODEL Recording *recording = sampler_record(request);
    if (recording)
        model_encode(&text, recording, LAYOUT_COMPACT);
    /* Not exit(), which could wait for a reader that is stuck in the kernel. */
    _exit(!recording || fd_write_all(STDOUT_FILENO, text.data, text.length) < 0);
}
