#include "node/keep/crew.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/say.h"
#include "base/text.h"
#include "page/read/text.h"

#define STRIDE_WINDOW (5 * SECOND)
/* So that no sum over a node's pieces can overflow. */
#define LARGEST_PIECE (INT64_C(1) << 46)
#define SLACK_BYTES 65536

_Static_assert(KEEP_SLOTS == SHELF_SLOTS, "a page has the shelf's slots");

static KeepOrders *orders_of(const Hand *hand) {
    return &hand->rank->page->keep.orders;
}

static KeepAnswers *answers_of(const Hand *hand) {
    return &hand->rank->page->keep.answers;
}

static bool is_member(const Hand *hand) {
    return hand->state == HAND_WAITING || hand->state == HAND_SERVED;
}

static int piece_of(const Hand *hand, PieceKind kind) {
    return kind == PIECE_SHARED ? SHARED_PIECE : piece_of_rank(hand->rank->rank);
}

static int kinds_written(const Hand *hand) {
    return hand->writes_shared ? PIECE_KINDS : PIECE_SHARED;
}

static int64_t to_count(int64_t number) {
    return MIN(MAX(number, 0), LARGEST_COUNT);
}

static void wake(const Hand *hand) {
    orders_of(hand)->news++;
    syscall(SYS_futex, &orders_of(hand)->news, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void crew_add(Crew *crew, Rank *rank) {
    Hand *hand = xmalloc(sizeof *hand);
    *hand = (Hand){.rank = rank, .slots = {{-1, -1}, {-1, -1}}, .restore = {-1, -1, -1}};
    LIST_ADD(crew->hands, hand);
}

static void close_restore(Hand *hand) {
    KeepOrders *orders = orders_of(hand);
    orders->restore_from[PIECE_OWN] = orders->restore_from[PIECE_SHARED] = orders->restore_witness = -1;
    for (int i = 0; i < RESTORE_PIECES; i++)
        fd_close(&hand->restore[i]);
}

void crew_remove(Crew *crew, const Rank *rank) {
    AUTO_FREE Hand *removed = NULL;
    LIST_DROP_IF(crew->hands, hand, hand->rank == rank && (removed = hand));
    if (!removed)
        return;
    close_restore(removed);
    for (int slot = 0; slot < KEEP_SLOTS; slot++)
        for (int kind = 0; kind < PIECE_KINDS; kind++)
            fd_close(&removed->slots[slot][kind]);
}

bool crew_has(const Crew *crew, const Rank *rank) {
    FOR_EACH (hand, crew->hands)
        if (hand->rank == rank)
            return is_member(hand);
    return false;
}

int crew_count(const Crew *crew) {
    int count = 0;
    FOR_EACH (hand, crew->hands)
        count += is_member(hand);
    return count;
}

bool crew_has_succeeded(const Crew *crew) {
    FOR_EACH (hand, crew->hands)
        if (is_member(hand) && !rank_has_succeeded(hand->rank))
            return false;
    return true;
}

bool crew_has_a_launcher(const Crew *crew) {
    FOR_EACH (hand, crew->hands)
        if (is_member(hand) && hand->rank->is_launcher)
            return true;
    return false;
}

static void give_round(Hand *hand, int slot, int64_t due, bool parks) {
    KeepOrders *orders = orders_of(hand);
    orders->slot = (uint32_t)slot;
    orders->due = due;
    orders->parks = parks;
    orders->round = ++hand->round;
    hand->has_answered = false;
    wake(hand);
}

/* A round that never comes due lets a parked rank go. */
static void rest(const Crew *crew, Hand *hand) {
    orders_of(hand)->is_off = true;
    give_round(hand, crew->slot, INT64_MAX, false);
    hand->has_answered = true;
}

void crew_rest(Crew *crew) {
    crew->is_spoiled = true;
    FOR_EACH (hand, crew->hands)
        if (is_member(hand))
            rest(crew, hand);
}

void crew_tell_all_resumed(Crew *crew) {
    FOR_EACH (hand, crew->hands) {
        orders_of(hand)->have_all_resumed |= is_member(hand);
        wake(hand);
    }
}

static void turn_off(Crew *crew, const char *reason) {
    if (!crew->is_off)
        say("warning: the job goes on without keeping its state: %s", reason);
    crew->is_off = true;
    crew_rest(crew);
}

static void retire(const Crew *crew, Hand *hand) {
    if (hand->state != HAND_SERVED)
        orders_of(hand)->restore = RESTORE_NOTHING;
    hand->state = HAND_RETIRED;
    rest(crew, hand);
}

void crew_retire(Crew *crew) {
    bool has_run = false;
    FOR_EACH (hand, crew->hands) {
        has_run |= hand->state == HAND_SERVED;
        if (is_member(hand))
            retire(crew, hand);
    }
    slots_take_back(crew->slots);
    *crew = (Crew){.slots = crew->slots,
                   .has_peers = crew->has_peers,
                   .hands = crew->hands,
                   .reached = has_run ? (MaybeCount){true, crew->step} : crew->reached,
                   .step_time = crew->step_time};
}

static int64_t wanted_by(const Hand *hand, PieceKind kind) {
    uint64_t wanted = answers_of(hand)->wanted[kind];
    return (int64_t)MIN(wanted, (uint64_t)LARGEST_PIECE);
}

/* A rank that has yet to say is taken to be as large as the largest, and so are another node's. */
static int64_t bytes_needed(const Crew *crew) {
    int64_t largest = 0, own = 0, shared = 0, unknown = 0;
    FOR_EACH (hand, crew->hands) {
        if (hand->state == HAND_RETIRED || hand->rank->is_launcher)
            continue;
        int64_t wanted = wanted_by(hand, PIECE_OWN);
        largest = MAX(largest, wanted);
        shared = MAX(shared, wanted_by(hand, PIECE_SHARED));
        own += wanted;
        unknown += !wanted;
    }
    return KEEP_SLOTS * (shared + (own + unknown * largest) * (crew->has_peers ? 2 : 1));
}

static int check_memory(const Crew *crew, Error *error) {
    int64_t needed = bytes_needed(crew);
    int64_t available = memory_to_spare() + slots_bytes_in_use(crew->slots);
    if (needed <= available)
        return 0;
    return error_set(error, -1, "two copies of it need %s of memory on this node, and only %s is free",
                     size_text(needed).text, size_text(available).text);
}

static void make_room(Crew *crew, Hand *hand, PieceKind kind) {
    int64_t wanted = wanted_by(hand, kind);
    int64_t room = wanted + wanted / 256 + SLACK_BYTES;
    Error error;
    if (wanted <= hand->room[kind] || crew->is_off)
        return;
    int result = check_memory(crew, &error);
    for (int slot = 0; result == 0 && slot < KEEP_SLOTS; slot++)
        if ((result = memory_file_grow(hand->slots[slot][kind], room)) < 0)
            error_set(&error, result, "cannot get %s of memory for it: %m", size_text(room).text);
    if (result < 0) {
        turn_off(crew, error.text);
        return;
    }
    hand->room[kind] = room;
    orders_of(hand)->room[kind] = (uint64_t)room;
    wake(hand);
}

static void take_answer(Crew *crew, Hand *hand) {
    const KeepAnswers *answers = answers_of(hand);
    if (!crew->round || hand->has_answered || answers->round != hand->round)
        return;
    hand->has_answered = true;
    bool is_whole = answers->result == COPY_WHOLE;
    int64_t step = answers->copied_step;
    for (int kind = 0; is_whole && kind < kinds_written(hand); kind++) {
        uint64_t size = answers->sizes[kind];
        PieceSeal seal = {
            .piece = piece_of(hand, kind), .size = (int64_t)size, .finite = answers->is_finite != 0};
        is_whole = size <= (uint64_t)hand->room[kind] && step == to_count(step) &&
                   shelf_add(&crew->slots->shelf, crew->slot, step, seal);
    }
    Nanos pause = answers->pause, took = answers->took;
    crew->cost = to_count(MAX(crew->cost, MAX(pause, took)));
    crew->is_spoiled |= !is_whole;
    if (is_whole)
        close_restore(hand);
}

static void follow_step(Crew *crew, int64_t step) {
    if (step <= crew->step)
        return;
    Stride now = {clock_now(), step};
    crew->step = step;
    if (!crew->older.at)
        crew->older = crew->newer = now;
    else
        crew->step_time = MAX((now.at - crew->older.at) / (step - crew->older.step), 1);
    if (now.at - crew->newer.at >= STRIDE_WINDOW) {
        crew->older = crew->newer;
        crew->newer = now;
    }
}

static void enlist(Crew *crew, Hand *hand) {
    if (hand->rank->is_launcher || hand->rank->world_size >= MAX_RANKS) {
        retire(crew, hand);
        return;
    }
    hand->writes_shared = crew_count(crew) == 0;
    hand->state = HAND_WAITING;
    orders_of(hand)->restore = RESTORE_PENDING;
    wake(hand);
}

void crew_look(Crew *crew) {
    int64_t highest = 0;
    FOR_EACH (hand, crew->hands) {
        const KeepAnswers *answers = answers_of(hand);
        if (hand->state == HAND_UNSEEN && answers->enlisted == KEEP_ENLISTED)
            enlist(crew, hand);
        if (hand->state != HAND_SERVED)
            continue;
        for (int kind = 0; kind < kinds_written(hand); kind++)
            make_room(crew, hand, kind);
        take_answer(crew, hand);
        int64_t step = to_count(answers->step);
        highest = MAX(highest, step);
        if (hand->rank->exit && !rank_has_succeeded(hand->rank) && !crew->fell_at.known)
            SET_KNOWN(crew->fell_at, step);
    }
    follow_step(crew, highest);
}

/* Where the size has changed, the worker compares two old ranks' pieces to see whether they can carry over.
 */
static void choose_pieces(const Hand *hand, const Edition *edition, int pieces[RESTORE_PIECES]) {
    int size = edition->world_size;
    pieces[PIECE_OWN] = pieces[PIECE_SHARED] = pieces[RESTORE_WITNESS] = -1;
    if (!edition->serial || !size)
        return;
    pieces[PIECE_OWN] = piece_of_rank(hand->rank->rank % size);
    pieces[PIECE_SHARED] = SHARED_PIECE;
    if (size > 1 && size != hand->rank->world_size)
        pieces[RESTORE_WITNESS] = piece_of_rank((hand->rank->rank + 1) % size);
}

static int open_restore(Crew *crew, Hand *hand, int slot, const int pieces[RESTORE_PIECES]) {
    for (int i = 0; i < RESTORE_PIECES; i++) {
        const PieceSeal *seal = shelf_piece(&crew->slots->shelf, slot, pieces[i]);
        if (seal && seal->size && (hand->restore[i] = slots_open(crew->slots, slot, pieces[i])) < 0)
            return hand->restore[i];
    }
    return 0;
}

static void serve(Crew *crew, Hand *hand, const Edition *edition) {
    KeepOrders *orders = orders_of(hand);
    for (int slot = 0; slot < KEEP_SLOTS; slot++) {
        for (int kind = 0; kind < kinds_written(hand); kind++)
            if ((hand->slots[slot][kind] = slots_lend(crew->slots, slot, piece_of(hand, kind))) < 0)
                turn_off(crew, strerror(-hand->slots[slot][kind]));
        for (int kind = 0; kind < PIECE_KINDS; kind++)
            orders->slots[slot][kind] = MAX(hand->slots[slot][kind], -1);
    }
    orders->writes_shared = hand->writes_shared;
    orders->restore_from[PIECE_OWN] = hand->restore[PIECE_OWN];
    orders->restore_from[PIECE_SHARED] = hand->restore[PIECE_SHARED];
    orders->restore_witness = hand->restore[RESTORE_WITNESS];
    orders->restore_world_size = edition->world_size;
    orders->restore_step = edition->step;
    orders->restore = edition->serial ? RESTORE_READY : RESTORE_NOTHING;
    hand->state = HAND_SERVED;
    crew->step = MAX(crew->step, edition->step);
    wake(hand);
}

void crew_serve(Crew *crew, int64_t session, const Edition *edition, Numbers *wants) {
    int slot = shelf_find(&crew->slots->shelf, edition);
    FOR_EACH (hand, crew->hands) {
        if (hand->state != HAND_WAITING)
            continue;
        int pieces[RESTORE_PIECES];
        size_t wanted_before = wants->count;
        choose_pieces(hand, edition, pieces);
        for (int i = 0; i < RESTORE_PIECES; i++)
            if (pieces[i] >= 0 && !shelf_piece(&crew->slots->shelf, slot, pieces[i]))
                numbers_add(wants, pieces[i]);
        if (wants->count > wanted_before)
            continue;
        /* Out of descriptors, it waits for the next look rather than start without its state. */
        if (open_restore(crew, hand, slot, pieces) < 0) {
            close_restore(hand);
            continue;
        }
        orders_of(hand)->session = session;
        serve(crew, hand, edition);
    }
    numbers_sort(wants);
}

void crew_begin_round(Crew *crew, const RoundDirective *round) {
    int64_t due = round->edition.step;
    crew->slots->shelf.committed = round->committed;
    if (crew->is_off)
        return;
    crew->slot = slots_clear_spare(crew->slots, &round->edition);
    crew->round = round->edition.serial;
    crew->is_spoiled = false;
    crew->cost = 0;
    FOR_EACH (hand, crew->hands) {
        if (hand->state != HAND_SERVED)
            continue;
        orders_of(hand)->is_off = false;
        give_round(hand, crew->slot, due, round->parks);
        /* One that is past the step would wait in a collective for those that park there, and never answer.
         */
        crew->is_spoiled |= round->parks && answers_of(hand)->step >= due;
    }
}

static void take_text(char **field, const TextHeader *header, const char *bytes, size_t capacity) {
    AUTO_BUFFER Buffer text = {0};
    if (!*field && evidence_text_copy(header, bytes, capacity, &text) && text.length > 0)
        *field = text_new_sized(text.data, text.length);
}

void crew_describe(const Crew *crew, KeepStatus *status) {
    bool is_owed = false;
    FOR_EACH (hand, crew->hands) {
        const KeepAnswers *answers = answers_of(hand);
        if (!is_member(hand))
            continue;
        status->world_size = hand->rank->world_size;
        status->enlisted++;
        status->served += hand->state == HAND_SERVED;
        status->resumed += answers->resumed != 0;
        status->has_finished |= rank_has_succeeded(hand->rank);
        is_owed |= !hand->has_answered;
        take_text(&status->inexact, TEXT_PARTS(answers->inexact));
        if (answers->refused)
            take_text(&status->refusal, TEXT_PARTS(answers->refusal));
    }
    status->fell_at = crew->fell_at;
    status->step = crew->step;
    status->reached = crew->reached;
    status->step_time = crew->step_time;
    status->is_off = crew->is_off;
    status->round = crew->round;
    status->result = crew->is_spoiled ? ROUND_SPOILED : is_owed ? ROUND_OPEN : ROUND_WHOLE;
    status->copied_step = crew->slots->shelf.slots[crew->slot].edition.step;
    status->cost = crew->cost;
}
