/* A call that the others hardly make is one piece, with all below it. Any other line is a piece by itself.
 * The piece with the most excess then takes in its like neighbours, as the lines of one loop are. */
#include "core/profile/hotspot.h"

#include "base/text.h"

#define HARDLY (1.0 / 3)
#define MOST_OF_IT (2.0 / 3)

typedef struct {
    double mine, theirs;           /* computing, at the line itself */
    double mine_all, theirs_all;   /* the same, with all below it */
    double presence;               /* theirs with all below it, whatever they did */
    int piece;                     /* the line that heads it */
    double piece_mine, piece_gain; /* at a head */
    bool chosen;
} Line;

typedef struct {
    const StackTree *tree;
    Line *lines;
    int count;
} Contrast;

static double gain_below(const Line *line) {
    return line->mine_all - line->theirs_all;
}

static bool is_exclusive(const Line *line) {
    return line->mine_all > 0 && line->presence <= line->mine_all * HARDLY;
}

static void measure(const Contrast *contrast, const Usage *mine, const Usage *theirs, const bool *taken) {
    Line *lines = contrast->lines;
    FOR_EACH (portion, mine->portions)
        if (portion.use == USE_COMPUTE && !taken[portion.line])
            lines[portion.line].mine += portion.time.wall;
    FOR_EACH (portion, theirs->portions) {
        lines[portion.line].presence += portion.time.wall;
        if (portion.use == USE_COMPUTE && !taken[portion.line])
            lines[portion.line].theirs += portion.time.wall;
    }
    for (int i = contrast->count - 1; i > 0; i--) {
        Line *parent = &lines[tree_parent(contrast->tree, i)];
        parent->mine_all += lines[i].mine_all += lines[i].mine;
        parent->theirs_all += lines[i].theirs_all += lines[i].theirs;
        parent->presence += lines[i].presence;
    }
    for (int i = 1; i < contrast->count; i++) {
        int above = lines[tree_parent(contrast->tree, i)].piece;
        lines[i].piece = above && is_exclusive(&lines[above]) ? above : i;
        lines[lines[i].piece].piece_mine += lines[i].mine;
        lines[lines[i].piece].piece_gain += lines[i].mine - lines[i].theirs;
    }
}

static bool in_one_function(const StackTree *tree, int one, int other) {
    const StackNode *a = &tree->nodes.items[one], *b = &tree->nodes.items[other];
    return a->file == b->file && text_equal(a->function, b->function);
}

/* It spends its time itself, and not in what it calls. */
static bool is_plain(const Line *head) {
    return head->mine >= head->piece_mine / 2;
}

static void choose_neighbours(const Contrast *contrast, int seed) {
    Line *lines = contrast->lines;
    double strength = lines[seed].piece_gain / lines[seed].piece_mine;
    int first = contrast->tree->nodes.items[seed].line, last = first;
    for (bool grew = is_plain(&lines[seed]); grew;) {
        grew = false;
        for (int i = 1; i < contrast->count; i++) {
            int number = contrast->tree->nodes.items[i].line;
            if (lines[i].chosen || lines[i].piece_gain <= 0 || !is_plain(&lines[i]) ||
                lines[i].piece_gain < lines[i].piece_mine * strength / 2 || first - number > NEIGHBOURHOOD ||
                number - last > NEIGHBOURHOOD || !in_one_function(contrast->tree, seed, i))
                continue;
            lines[i].chosen = grew = true;
            first = MIN(first, number);
            last = MAX(last, number);
        }
    }
}

/* The others run this function too, by another path. Then the call that they do not make is what to name. */
static bool is_common_helper(const Contrast *contrast, int line) {
    double mine = 0, theirs = 0;
    for (int i = 1; i < contrast->count; i++) {
        if (in_one_function(contrast->tree, line, i)) {
            mine += contrast->lines[i].mine;
            theirs += contrast->lines[i].theirs;
        }
    }
    return theirs > mine * HARDLY / 2;
}

static int descend(const Contrast *contrast, int line) {
    const Line *lines = contrast->lines;
    while (is_exclusive(&lines[lines[line].piece]) && lines[line].mine < lines[line].mine_all / 2) {
        int top = 0;
        for (int i = line + 1; i < contrast->count; i++)
            if (tree_parent(contrast->tree, i) == line &&
                (!top || gain_below(&lines[i]) > gain_below(&lines[top])))
                top = i;
        if (!top || is_common_helper(contrast, top))
            break;
        line = top;
    }
    return line;
}

Hotspot hotspot_find(const StackTree *lines, const Usage *mine, const Usage *theirs, bool *taken) {
    AUTO_FREE Line *all = xcalloc(lines->nodes.count, sizeof *all);
    Contrast contrast = {lines, all, (int)lines->nodes.count};
    measure(&contrast, mine, theirs, taken);
    int seed = 0;
    for (int i = 1; i < contrast.count; i++)
        if (all[i].piece_gain > all[seed].piece_gain)
            seed = i;
    if (!seed)
        return (Hotspot){0};
    all[seed].chosen = true;
    choose_neighbours(&contrast, seed);

    Hotspot hotspot = {xcalloc(lines->nodes.count, sizeof(bool)), descend(&contrast, seed), false};
    double whole = 0;
    for (int i = 1; i < contrast.count; i++) {
        hotspot.covered[i] = all[all[i].piece].chosen && !taken[i];
        taken[i] |= hotspot.covered[i];
        whole += hotspot.covered[i] ? all[i].mine : 0;
    }
    hotspot.is_spread = all[hotspot.line].mine_all < whole * MOST_OF_IT;
    return hotspot;
}

void hotspot_release(Hotspot *hotspot) {
    free(hotspot->covered);
}
