/* Nodes' recordings, as the leader decides on them and `heeler profile` shows the result. */
#include "core/profile/profile.h"
#include "fuzz.h"
#include "model/codec.h"
#include "view/profile/html.h"
#include "view/profile/speedscope.h"
#include "view/profile/text.h"

#include "model/define.h"

#define SURVEYS_FIELDS(VALUE, LINK, _)         \
    VALUE(_, RecordingList, earlier, OPTIONAL) \
    VALUE(_, RecordingList, later, OPTIONAL)
RECORD(Surveys, SURVEYS_FIELDS);

static void show_profile(const Profile *profile) {
    require_decodes(profile);
    AUTO_BUFFER Buffer text = {0};
    profile_to_text(&text, profile);
    require_printable(&text);
    profile_to_speedscope(&text, profile);
    profile_to_html(&text, profile);
}

static void check_holdups(HoldupList holdups) {
    FOR_EACH (holdup, holdups)
        require_decodes(holdup);
    HoldupList_release(&holdups);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_MODEL Surveys *surveys = MODEL_DECODE(Surveys, (const char *)data, size, NULL);
    if (!surveys)
        return 0;
    AUTO_MODEL Profile *earlier = profile_decide(&surveys->earlier);
    AUTO_MODEL Profile *later = profile_decide(&surveys->later);
    show_profile(later);
    (void)profile_has_pause(later, later->step_s.value);
    check_holdups(profile_find_stragglers(later, later));
    check_holdups(profile_explain_slowdown(earlier, later));
    return 0;
}
