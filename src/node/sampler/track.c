#include "node/sampler/track.h"

#include "core/backend/packages.h"
#include "node/proc/tree.h"

#define SEEK_INTERVAL (500 * MILLISECOND)
#define HELPERS_STAY (250 * MILLISECOND)
#define MOST_HELPERS 32
#define MOST_FAILURES 10 /* then it may have become another program */
#define MOST_OTHER_LOOKS 4

static void read_libraries(Track *track) {
    static const char *const DRIVERS[] = {"/libcuda.so", "/libamdhip", "/libze_loader", "/libtpu"};
    AUTO_FREE char *maps = proc_read_thread(track->pid, track->pid, "maps");
    track->has_gpu = contains_any(maps, DRIVERS, COUNT_OF(DRIVERS));
    track->has_pools = false;
    FOR_EACH_BACKEND_ROW (library, libraries)
        track->has_pools |= (*library_of)->pools.count > 0 && strstr(maps, *library);
}

/* The rank and its descendants, without other ranks that are below it. */
static void list_processes(const Track *track, pid_t top, ProcessList *list) {
    AUTO(process_list_release) ProcessList all = {0};
    (void)process_list_tree(top, &all);
    FOR_EACH (process, all) {
        bool is_own = process.pid == top || process_list_has(list, process.parent);
        FOR_EACH (other, track->request->ranks)
            is_own &= other.pid != process.pid || other.pid == track->root;
        if (is_own && process.pid != getpid() && !process_is_zombie(&process))
            process_list_add(list, &process);
    }
}

static bool waits_for_command(Lens *lens, Stacks *stacks) {
    int node = lens_look(lens, 0);
    return node != NO_STACK && stacks_occupation(stacks, node).doing == DOING_COMMAND_WAIT;
}

/* The one that the hooks saw train, or else the first Python that is not a mere wrapper. */
static Lens *find_trainer(Track *track, const ProcessList *processes) {
    pid_t named = track->page ? track->page->evidence.trainer : 0;
    bool is_named = process_list_has(processes, named);
    Lens *wrapper = NULL;
    FOR_EACH (process, *processes) {
        Lens *lens = is_named && process.pid != named
                         ? NULL
                         : lens_open(process.pid, &track->request->memories, track->stacks, &track->problem);
        if (lens && (is_named || !waits_for_command(lens, track->stacks))) {
            lens_close(wrapper);
            return lens;
        }
        lens_close(wrapper ? lens : NULL);
        wrapper = wrapper ? wrapper : lens;
    }
    return wrapper;
}

static void seek(Track *track, Nanos now) {
    AUTO(process_list_release) ProcessList processes = {0};
    list_processes(track, track->root, &processes);
    lens_close(track->lens);
    track->problem = (Error){"it runs no Python whose frames can be read"};
    track->lens = find_trainer(track, &processes);
    if (track->lens)
        track->problem = (Error){""};
    track->sought_at = now;
    track->failures = 0;
    track->main = (Sample){0};
    track->pid = track->lens ? lens_pid(track->lens) : track->root;
    scheduling_close(&track->scheduling);
    track->scheduling = scheduling_open(track->pid);
    read_libraries(track);
    track->is_confined = scheduling_is_confined(track->pid);
}

void track_begin(Track *track, const ProbedRank *rank, const ProbeRequest *request, Stacks *stacks) {
    *track = (Track){
        .rank = rank->rank,
        .root = rank->pid,
        .page = pulse_page_map(rank->page_fd),
        .request = request,
        .stacks = stacks,
        .scheduling = SCHEDULING_CLOSED,
        .has_ended = !rank->pid,
    };
    if (rank->pid)
        seek(track, clock_now());
}

/* A loader may start new workers for each epoch. */
static void seek_helpers(Track *track, Nanos now) {
    AUTO(process_list_release) ProcessList processes = {0};
    list_processes(track, track->pid, &processes);
    LIST_DROP_IF(track->helpers, helper,
                 !process_list_has(&processes, lens_pid(helper)) && (lens_close(helper), true));
    FOR_EACH (process, processes) {
        bool is_known = process.pid == track->pid || track->helpers.count >= MOST_HELPERS;
        FOR_EACH (helper, track->helpers)
            is_known |= lens_pid(helper) == process.pid;
        Error error;
        Lens *lens =
            is_known ? NULL : lens_open(process.pid, &track->request->memories, track->stacks, &error);
        if (lens)
            LIST_ADD(track->helpers, lens);
    }
    track->helpers_sought_at = now;
}

/* Looks at the rank's other processes and threads in turn, so that many workers cost no more than a few. */
static int find_supplier(Track *track, const Occupation *waiting, Nanos now) {
    if (now - track->helpers_sought_at >= HELPERS_STAY)
        seek_helpers(track, now);
    size_t helpers = track->helpers.count;
    bool has_workers = waiting->doing == DOING_LOADER_WAIT;
    size_t count = helpers + (has_workers ? 0 : MAX(lens_count_threads(track->lens, now), 1) - 1);
    for (size_t looks = 0; looks < MIN(count, MOST_OTHER_LOOKS); looks++) {
        size_t turn = track->turn++ % count;
        int node = turn < helpers ? lens_look(track->helpers.items[turn], 0)
                                  : lens_look(track->lens, 1 + turn - helpers);
        Occupation occupation = stacks_occupation(track->stacks, MAX(node, 0));
        if (occupation_supplies(&occupation) && (occupation.works_for_loader || !has_workers))
            return node;
    }
    return 0;
}

static unsigned signs_of_state(char state) {
    return state == 'R' ? SIGN_AWAKE : state == 'T' || state == 't' ? SIGN_STOPPED : 0;
}

static void add_interpreter_signs(const Track *track, Sample *sample) {
    if (lens_saw_collection(track->lens))
        sample->signs |= SIGN_COLLECTING;
    if (track->has_gpu && !lens_saw_gil_held(track->lens))
        sample->signs |= SIGN_OFF_GIL;
}

/* A main thread that only waits for another one's end has its time spent by that one. */
static pid_t follow_join(Track *track, Sample *sample) {
    size_t count = lens_count_threads(track->lens, sample->time);
    for (size_t thread = 1; thread < MIN(count, MOST_HELPERS); thread++) {
        int node = lens_look(track->lens, thread);
        Occupation occupation = stacks_occupation(track->stacks, MAX(node, 0));
        if (!occupation.has_own_code || (doing_waits_for_thread(occupation.doing) && !occupation.loads))
            continue;
        ProcessInfo info;
        pid_t tid = lens_thread_id(track->lens, thread);
        bool has_state = tid && process_read_thread(track->pid, tid, &info) == 0;
        sample->signs = has_state ? signs_of_state(info.state) : sample->signs & SIGN_STOPPED;
        add_interpreter_signs(track, sample);
        sample->node = node;
        return tid;
    }
    return track->pid;
}

/* Ranks sleep for much of their time, and then one small file tells all. */
static bool read_main_thread(Track *track, bool may_have_run) {
    Sample *seen = &track->main;
    seen->is_repeated = !may_have_run && seen->node > 0 && !(seen->signs & (SIGN_AWAKE | SIGN_COLLECTING));
    if (seen->is_repeated)
        return true;
    char state = scheduling_state(&track->scheduling);
    *seen = (Sample){.signs = signs_of_state(state)};
    if (!state) {
        track->has_ended = track->pid == track->root;
        track->failures = MOST_FAILURES;
    }
    if (!state || !track->lens)
        return state;
    seen->node = lens_look(track->lens, 0);
    track->failures = seen->node > 0 ? 0 : track->failures + 1;
    if (seen->node == NO_STACK)
        return false;
    add_interpreter_signs(track, seen);
    if (track->has_pools && state == 'S' && scheduling_awaits_lock(&track->scheduling))
        seen->signs |= SIGN_AWAITS_POOL;
    return true;
}

void track_sample(Track *track, int moment, Nanos now) {
    if (track->has_ended)
        return;
    if ((!track->lens || track->failures >= MOST_FAILURES) && now - track->sought_at >= SEEK_INTERVAL)
        seek(track, now);
    SchedulingNews news = scheduling_take_news(&track->scheduling);
    if (!read_main_thread(track, news.may_have_run))
        return;
    Sample sample = track->main;
    sample.moment = moment;
    sample.time = now;
    sample.delay = news.delay;
    bool joins = stacks_occupation(track->stacks, sample.node).doing == DOING_THREAD_JOIN;
    pid_t tid = joins ? follow_join(track, &sample) : track->pid;
    Occupation occupation = stacks_occupation(track->stacks, sample.node);
    if (occupation.loads &&
        (doing_waits_for_process(occupation.doing) || doing_waits_for_thread(occupation.doing)))
        sample.supplier = find_supplier(track, &occupation, now);
    if (track->page) {
        uint64_t steps = track->page->progress.steps, beats = track->page->progress.beats;
        sample.steps = (int64_t)MIN(MAX(steps, beats), (uint64_t)LARGEST_COUNT);
        sample.signs |= page_signs_read(track->page, tid ? tid : track->pid, &track->groups);
    }
    LIST_ADD(track->samples, sample);
}

void track_release(Track *track) {
    FOR_EACH (helper, track->helpers)
        lens_close(helper);
    free(track->helpers.items);
    free(track->samples.items);
    lens_close(track->lens);
    scheduling_close(&track->scheduling);
    if (track->page)
        pulse_page_unmap(track->page);
}
