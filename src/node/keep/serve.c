#include "node/keep/serve.h"

#include <errno.h>
#include <sys/random.h>

#include "base/task.h"
#include "node/cluster/address.h"
#include "node/keep/channel.h"

/* Each has a thread. The rest wait in the kernel's backlog. */
#define MOST_GUESTS 32
#define PAUSE (20 * MILLISECOND)

/* Its threads touch nothing else, so the agent may exit under them. */
typedef struct {
    PieceServer *server;
    Errand errand;
    Channel channel;
    Message *request;
    CargoList cargo;
    bool lacks_pieces;
} Guest;

static void see_off(void *context) {
    AUTO_FREE Guest *guest = context;
    slots_leave(guest->server->slots, &guest->errand);
    errand_set_socket(&guest->errand, -1);
    cargo_list_release(&guest->cargo);
    model_unref(guest->request);
    guest->server->guests--;
}

static int send_piece(Guest *guest, const Cargo *cargo) {
    Message message = {MESSAGE_PIECE, .piece.seal = cargo->seal};
    char digest[DIGEST_TEXT_SIZE];
    Error error;
    int result = channel_send(&guest->channel, &message);
    if (result == 0)
        result = errand_pour_cargo(&guest->errand, cargo, channel_end(&guest->channel), digest, &error);
    if (result < 0 && result != -EBADMSG)
        return result;
    message.piece.seal.blake2b = digest;
    message.piece.is_damaged = result < 0;
    AUTO_FREE char *problem = message.piece.problem = result < 0 ? text_new(error.text) : NULL;
    return channel_send(&guest->channel, &message);
}

static void send_pieces(void *context) {
    Guest *guest = context;
    if (guest->lacks_pieces) {
        channel_send(&guest->channel,
                     &(Message){MESSAGE_PIECE, .piece.problem = "it no longer has that state"});
        return;
    }
    FOR_EACH (cargo, guest->cargo)
        if (send_piece(guest, &cargo) < 0)
            return;
}

static void read_request(void *context) {
    Guest *guest = context;
    if (channel_answer(&guest->channel) < 0 ||
        channel_receive(&guest->channel, MESSAGE_PULL, &guest->request) < 0)
        MODEL_REPLACE(guest->request, NULL);
}

/* The handshake lets a stranger in where the job has no token, but only its nodes are told the ticket. */
static void on_request(void *context) {
    Guest *guest = context;
    PieceServer *server = guest->server;
    if (!guest->request || !server->door || guest->request->pull.ticket != server->door->ticket) {
        see_off(guest);
        return;
    }
    PullMessage *pull = &guest->request->pull;
    int slot = shelf_find(&server->slots->shelf, &pull->edition);
    numbers_sort(&pull->pieces);
    FOR_EACH (piece, pull->pieces)
        guest->lacks_pieces |= !slots_load(server->slots, slot, piece, &guest->cargo) &&
                               !disk_locate(server->disk, &pull->edition, piece, &guest->cargo);
    slots_enter(server->slots, slot, &guest->errand);
    task_start(server->loop, send_pieces, see_off, guest);
}

static void listen_on(void *context);

static void pause_listening(PieceServer *server) {
    loop_unwatch(server->loop, &server->watch);
    loop_set_timer(server->loop, &server->pause, clock_now() + PAUSE, listen_on, server);
}

static void on_call(void *context, uint32_t events) {
    PieceServer *server = context;
    (void)events;
    int fd = server->guests < MOST_GUESTS ? accept4(server->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (fd < 0) {
        pause_listening(server);
        return;
    }
    Guest *guest = xcalloc(1, sizeof *guest);
    *guest =
        (Guest){.server = server, .channel = {.errand = &guest->errand, .credentials = server->credentials}};
    errand_init(&guest->errand);
    errand_set_socket(&guest->errand, fd);
    server->guests++;
    task_start(server->loop, read_request, on_request, guest);
}

static void listen_on(void *context) {
    PieceServer *server = context;
    if (loop_watch(server->loop, &server->watch, server->fd, EPOLLIN, on_call, server) < 0)
        pause_listening(server);
}

/* A name, or an address that is not this host's own, may lead here by any of its addresses. */
static int listen_at(const char *host) {
    AddressList own;
    int fd = host && address_parse(host, 0, &own) ? address_listen(&own.items[0], 0) : -1;
    return fd >= 0 ? fd : address_listen(NULL, 0);
}

int piece_server_open(PieceServer *server, const Credentials *credentials, const char *host) {
    int64_t ticket;
    if (getrandom(&ticket, sizeof ticket, 0) != sizeof ticket)
        return -errno;
    server->fd = listen_at(host);
    if (server->fd < 0)
        return server->fd;
    server->credentials = *credentials;
    server->door = MODEL_NEW(Door);
    *server->door = (Door){text_new(host), MAX(socket_port(server->fd), 0), ticket};
    listen_on(server);
    return 0;
}

void piece_server_close(PieceServer *server) {
    if (!server->door)
        return;
    loop_unwatch(server->loop, &server->watch);
    loop_cancel_timer(server->loop, &server->pause);
    close(server->fd);
    MODEL_REPLACE(server->door, NULL);
}
