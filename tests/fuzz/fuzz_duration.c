#include "base/duration.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = fuzz_text(data, size);
    Nanos duration, again;
    (void)duration_format((Nanos)input_number(&(Input){data, size}, sizeof duration));
    if (duration_parse(text, &duration) < 0)
        return 0;
    REQUIRE(duration >= 0 && duration <= DURATION_MAX);
    /* What heeler prints can be typed back, and means about the same. */
    REQUIRE(duration_parse(duration_format(duration).text, &again) == 0);
    REQUIRE(llabs(again - duration) <= duration / 10 + MILLISECOND);
    return 0;
}
