#include "view/profile/html.h"

#include "model/codec.h"
#include "profile_assets.h"
#include "view/page.h"
#include "view/profile/text.h"

void profile_to_html(Buffer *out, const Profile *profile) {
    AUTO_BUFFER Buffer data = {0};
    AUTO_BUFFER Buffer text = {0};
    model_encode(&data, profile, LAYOUT_COMPACT);
    profile_to_text(&text, profile);
    page_fill(out, &(Page){(const char *)PAGE_MARKUP, (const char *)PAGE_STYLE, (const char *)PAGE_SCRIPT,
                           buffer_text(&data), buffer_text(&text)});
}

bool profile_page_may_replace(const Buffer *start, bool is_whole) {
    (void)is_whole;
    return page_may_replace(start, "heeler profile");
}
