#include "view/profile/speedscope.h"

#include "base/text.h"
#include "core/profile/tree.h"
#include "model/codec.h"

#include "model/define.h"

/* No field of a record can have this name. */
#define OPENING "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
#define EXPORTER "heeler@"

#define SCOPE_FRAME_FIELDS(VALUE, LINK, _) \
    VALUE(_, Code, name, REQUIRED)         \
    VALUE(_, Code, file, OPTIONAL)         \
    VALUE(_, Natural, line, OPTIONAL)
RECORD(ScopeFrame, SCOPE_FRAME_FIELDS);
VALUE_LIST(ScopeFrameList, ScopeFrame);

#define SCOPE_SHARED_FIELDS(VALUE, LINK, _) VALUE(_, ScopeFrameList, frames, REQUIRED)
RECORD(ScopeShared, SCOPE_SHARED_FIELDS);

VALUE_LIST(ScopeStackList, Numbers);
VALUE_LIST(ScopeWeightList, Seconds);

#define SCOPE_PROFILE_FIELDS(VALUE, LINK, _)    \
    VALUE(_, Code, type, REQUIRED)              \
    VALUE(_, Code, name, REQUIRED)              \
    VALUE(_, Code, unit, REQUIRED)              \
    VALUE(_, Seconds, startValue, REQUIRED)     \
    VALUE(_, Seconds, endValue, REQUIRED)       \
    VALUE(_, ScopeStackList, samples, REQUIRED) \
    VALUE(_, ScopeWeightList, weights, REQUIRED)
RECORD(ScopeProfile, SCOPE_PROFILE_FIELDS);
VALUE_LIST(ScopeProfileList, ScopeProfile);

#define SCOPE_FILE_FIELDS(VALUE, LINK, _)   \
    VALUE(_, Code, exporter, REQUIRED)      \
    VALUE(_, Code, name, REQUIRED)          \
    VALUE(_, ScopeShared, shared, REQUIRED) \
    VALUE(_, ScopeProfileList, profiles, REQUIRED)
RECORD(ScopeFile, SCOPE_FILE_FIELDS);

typedef struct {
    const StackTree *tree;
    ScopeFile file;
    Map frames; /* their indexes, by name */
} Export;

static int frame_index(Export *export, const char *name, const char *file, int line) {
    AUTO_FREE char *key = xformat("%s\n%s\n%d", name, text_or(file, ""), line);
    ScopeFrameList *frames = &export->file.shared.frames;
    int *number = map_entry(&export->frames, key_of_text(key));
    if (!*number) {
        LIST_ADD(*frames, {text_new(name), text_new(file), line});
        *number = (int)frames->count;
    }
    return *number - 1;
}

/* What the frames alone do not show is one more frame, at the tip. */
static Numbers stack_of(Export *export, const StackCount *count) {
    const StackTree *tree = export->tree;
    Numbers stack = {0};
    for (int node = tree_clamp(tree, count->node); node; node = tree_parent(tree, node)) {
        const StackNode *frame = &tree->nodes.items[node];
        const char *file = tree_file(tree, node);
        AUTO_FREE char *name =
            xformat("%s (%s:%d)", text_or(frame->function, ""), path_base_name(file), frame->line);
        LIST_INSERT(stack, 0, frame_index(export, name, file, frame->line));
    }
    AUTO_FREE char *use = xformat("[%s]", ENUM_WORD_OF(TimeUse, count->use));
    if ((count->use != USE_COMPUTE && count->use != USE_DATA) || stack.count == 0)
        numbers_add(&stack, frame_index(export, use, NULL, 0));
    if (count->denied)
        numbers_add(&stack, frame_index(export, "[no processor]", NULL, 0));
    return stack;
}

static void add_profile(Export *export, char *name, const StackCountList *counts, double seconds_each) {
    ScopeProfile profile = {.type = xstrdup("sampled"), .name = name, .unit = xstrdup("seconds")};
    FOR_EACH (count, *counts) {
        LIST_ADD(profile.samples, stack_of(export, &count));
        LIST_ADD(profile.weights, count.samples * seconds_each);
        profile.endValue += count.samples * seconds_each;
    }
    LIST_ADD(export->file.profiles, profile);
}

void profile_to_speedscope(Buffer *out, const Profile *profile) {
    const Flames *flames = OR_EMPTY(profile->flames);
    Export export = {
        .tree = &flames->tree,
        .file = {.exporter = xstrdup(EXPORTER HEELER_VERSION), .name = xstrdup("heeler profile")},
        .frames.type = &Int_type,
    };
    FOR_EACH (rank, flames->ranks) {
        double samples = 0;
        FOR_EACH (count, rank->counts)
            samples += count.samples;
        if (samples == 0)
            continue;
        add_profile(&export, xformat("rank %d", rank->rank), &rank->counts, profile->duration_s / samples);
        if (rank->suppliers.count > 0)
            add_profile(&export, xformat("rank %d, its loader", rank->rank), &rank->suppliers,
                        profile->duration_s / samples);
    }
    AUTO_BUFFER Buffer text = {0};
    value_encode(&text, &ScopeFile_type, &export.file, LAYOUT_COMPACT);
    buffer_printf(out, OPENING "%s\n", text.data + 1);
    ScopeFile_release(&export.file);
    map_clear(&export.frames);
}

bool speedscope_may_replace(const Buffer *start, bool is_whole) {
    (void)is_whole;
    return start->length == 0 || text_starts_with(buffer_text(start), OPENING "\"exporter\":\"" EXPORTER);
}
