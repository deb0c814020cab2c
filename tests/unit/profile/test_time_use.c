#include "../unit.h"
#include "core/profile/time_use.h"

#define TORCH "/lib/python3.11/site-packages/torch/"

static const struct {
    const char *source;          /* of the user's line */
    const char *file, *function; /* of a library's frame below it */
    unsigned signs;
    TimeUse use;
} CASES[] = {
    {"time.sleep(1)", NULL, NULL, 0, USE_COMPUTE},
    {"loss.backward()", TORCH "autograd/graph.py", "_engine_run_backward", SIGN_AWAKE, USE_COMPUTE},
    {"loss.backward()", TORCH "autograd/graph.py", "_engine_run_backward", 0, USE_WAITING},
    {"model(x)", TORCH "distributed/fsdp/_runtime_utils.py", "_unshard", SIGN_AWAKE, USE_COMPUTE},
    {"comm.Allreduce(x)", NULL, NULL, SIGN_AWAKE, USE_WAITING},
    {"model(x).item()", NULL, NULL, SIGN_AWAKE, USE_COMPUTE},
    {"loss.item()", NULL, NULL, SIGN_AWAKE | SIGN_OFF_GIL | SIGN_QUEUED, USE_WAITING},
    {"loss.item()", NULL, NULL, SIGN_AWAKE | SIGN_OFF_GIL | SIGN_UNQUEUED, USE_DEVICE},
    {"log(float(loss))", NULL, NULL, SIGN_AWAKE | SIGN_OFF_GIL, USE_WAITING},
    {"log(f'{loss}')", TORCH "_tensor.py", "__format__", SIGN_AWAKE | SIGN_OFF_GIL, USE_WAITING},
    {"log(float(loss))", NULL, NULL, SIGN_OFF_GIL, USE_WAITING},
    {"if slow: time.sleep(1)", NULL, NULL, SIGN_OFF_GIL, USE_COMPUTE},
    {"a @ b", NULL, NULL, SIGN_AWAKE | SIGN_OFF_GIL, USE_COMPUTE},
    {"state = train(state)", NULL, NULL, SIGN_AWAITS_POOL, USE_WAITING},
    {"for x in loader:", TORCH "utils/data/dataloader.py", "__next__", SIGN_AWAKE, USE_DATA},
    {"for x in loader:", TORCH "utils/data/dataloader.py", "__next__", SIGN_COLLECTING, USE_GC},
    {"work.wait()", NULL, NULL, SIGN_COLLECTING, USE_WAITING},
    {"work.wait()", NULL, NULL, SIGN_SAVING, USE_CHECKPOINT},
    {"torch.save(x, f)", TORCH "serialization.py", "save", 0, USE_CHECKPOINT},
    {"work.wait()", NULL, NULL, SIGN_STOPPED, USE_OTHER},
};

TEST(a_stack_and_its_signs_give_the_use) {
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Frame own = {.file = "/src/train.py", .function = "main", .source = (char *)CASES[i].source};
        Frame below = {.file = (char *)CASES[i].file, .function = (char *)CASES[i].function};
        Stack stack =
            stack_read((FrameList){.items = (Frame *[]){&own, &below}, .count = below.file ? 2 : 1});
        Occupation occupation = occupation_read(&stack);
        if (time_use_of(&occupation, CASES[i].signs) != CASES[i].use)
            fail_msg("case %zu, %s", i, CASES[i].source);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_and_its_signs_give_the_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
