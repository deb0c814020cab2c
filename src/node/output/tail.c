#include "node/output/tail.h"

void tail_add(Tail *tail, const void *speaker, const char *bytes, size_t length) {
    if (tail->speaker != speaker) {
        screen_start_line(&tail->screen);
        if (tail->complaints.length > 0)
            complaints_add(&tail->complaints, "\n", 1);
    }
    tail->speaker = speaker;
    tail->total += length;
    complaints_add(&tail->complaints, bytes, length);
    screen_write(&tail->screen, bytes, length);
}

char *tail_lines(const Tail *tail) {
    AUTO_BUFFER Buffer lines = {0};
    screen_append_lines(&tail->screen, &lines);
    return text_new(buffer_text(&lines));
}

void tail_release(Tail *tail) {
    buffer_release(&tail->screen.text);
    complaints_release(&tail->complaints);
}
