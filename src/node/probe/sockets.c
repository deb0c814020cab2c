#include "node/probe/sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/text.h"
#include "node/probe/unix_peer.h"

#include "model/define.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* these are the same on every architecture */
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

#define MAX_DESCRIPTORS 65536
#define TCP_TABLES 2
/* A backend may connect every rank to every other, and the leader must hold all their lists. */
#define MOST_CONNECTIONS 16

#define SOCKET_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, local, OPTIONAL)   \
    VALUE(_, Name, peer, OPTIONAL)
RECORD(Socket, SOCKET_FIELDS);

static const char *const TABLE_NAMES[] = {"tcp", "tcp6", "udp", "udp6", "unix"};

static char *name_address(const struct in6_addr *address, bool is_six, unsigned long port) {
    char host[INET6_ADDRSTRLEN];
    if (is_six && !IN6_IS_ADDR_V4MAPPED(address))
        return xformat("[%s]:%lu", inet_ntop(AF_INET6, address, host, sizeof host), port);
    return xformat("%s:%lu", inet_ntop(AF_INET, &address->s6_addr32[is_six ? 3 : 0], host, sizeof host),
                   port);
}

/* The kernel prints an address as 32-bit words in hexadecimal, a colon, and the port. Port 0 gives NULL. */
static char *parse_address(const char *text) {
    const char *colon = strchr(text, ':');
    size_t words = colon ? (size_t)(colon - text) / 8 : 0;
    unsigned long port = colon ? strtoul(colon + 1, NULL, 16) : 0;
    if ((words != 1 && words != 4) || port == 0)
        return NULL;
    struct in6_addr address = {0};
    for (size_t i = 0; i < words; i++) {
        char digits[9] = "";
        memcpy(digits, text + 8 * i, 8);
        address.s6_addr32[i] = (uint32_t)strtoul(digits, NULL, 16);
    }
    return name_address(&address, words == 4, port);
}

static void add_row(Map *sockets, const char *table, const char *row, bool is_unix) {
    char local[128] = "";
    char peer[128] = "";
    char inode[24] = "0";
    if (is_unix)
        (void)sscanf(row, "%*s %*s %*s %*s %*s %*s %23s %127[^\n]", inode, local);
    else
        (void)sscanf(row, "%*s %127s %127s %*s %*s %*s %*s %*s %*s %23s", local, peer, inode);
    if (text_equal(inode, "0") || !local[0])
        return;
    AUTO_FREE char *key = xformat("%s socket:[%s]", table, inode);
    Socket *socket = map_entry(sockets, key_of_text(key));
    Socket_release(socket); /* a table that changes while it is read may repeat a row */
    *socket = (Socket){is_unix ? text_new(local) : parse_address(local), parse_address(peer)};
}

static void read_table(Map *sockets, const char *table, const Target *target, const char *name) {
    AUTO_FREE char *text = proc_read(target_path(target, "net/%s", name).text);
    char *rest = text;
    strsep(&rest, "\n");
    while (rest)
        add_row(sockets, table, strsep(&rest, "\n"), text_equal(name, "unix"));
}

/* Searches the first `count` tables. A table never changes once it is read. */
static const Socket *find_socket(SocketTables *tables, const Target *target, const char *namespace,
                                 size_t count, const char *link) {
    const Socket *found = NULL;
    pthread_mutex_lock(&tables->lock);
    for (size_t i = 0; i < count && !found; i++) {
        AUTO_FREE char *table = xformat("%s %s", text_or(namespace, ""), TABLE_NAMES[i]);
        AUTO_FREE char *key = xformat("%s %s", table, link);
        Flag *listed = map_entry(&tables->listed, key_of_text(table));
        if (!*listed)
            read_table(&tables->sockets, table, target, TABLE_NAMES[i]);
        *listed = true;
        found = map_find(&tables->sockets, key_of_text(key));
    }
    pthread_mutex_unlock(&tables->lock);
    return OR_EMPTY(found);
}

SocketTables socket_tables_empty(void) {
    return (SocketTables){PTHREAD_MUTEX_INITIALIZER, {.type = &Flag_type}, {.type = &Socket_type}};
}

void socket_tables_release(SocketTables *tables) {
    map_clear(&tables->listed);
    map_clear(&tables->sockets);
}

static char *name_end(const char *own, const char *other) {
    return xformat("%s>%s", text_or(own, ""), text_or(other, ""));
}

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} Address;

static char *name_of(const Address *address) {
    if (address->any.sa_family == AF_INET6)
        return name_address(&address->six.sin6_addr, true, ntohs(address->six.sin6_port));
    struct in6_addr four = {.s6_addr32 = {address->four.sin_addr.s_addr}};
    return name_address(&four, false, ntohs(address->four.sin_port));
}

/* To list its tables the kernel walks every bucket, which on a large machine takes longer than the rest of a
 * capture. Returns false where only they can tell. */
static bool ask_socket(int process, int descriptor, Socket *socket) {
    AUTO_CLOSE int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    int protocol = 0;
    if (copy < 0 || getsockopt(copy, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) < 0)
        return false;
    Address local = {0};
    Address peer = {0};
    struct tcp_info info = {0};
    if (protocol != IPPROTO_TCP || getsockopt(copy, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return protocol != IPPROTO_TCP;
    if (info.tcpi_state == TCP_CLOSE || info.tcpi_state == TCP_LISTEN)
        return true;
    if (getsockname(copy, &local.any, &(socklen_t){sizeof local}) < 0 ||
        getpeername(copy, &peer.any, &(socklen_t){sizeof peer}) < 0)
        return false;
    *socket = (Socket){name_of(&local), name_of(&peer)};
    return true;
}

void sockets_list(SocketTables *tables, const Target *target, int peer_port, SeenProcess *process) {
    AUTO_FREE char *namespace = proc_read_link(target_path(target, "ns/net").text);
    AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, target->pid, 0);
    size_t count;
    AUTO_FREE int *descriptors = proc_list_numbers(target_path(target, "fd").text, MAX_DESCRIPTORS, &count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *link = proc_read_link(target_path(target, "fd/%d", descriptors[i]).text);
        if (!link || !text_starts_with(link, "socket:"))
            continue;
        AUTO(Socket_release) Socket asked = {0};
        const Socket *socket = ask_socket(handle, descriptors[i], &asked)
                                   ? &asked
                                   : find_socket(tables, target, namespace, TCP_TABLES, link);
        const char *port = strrchr(text_or(socket->peer, ""), ':');
        if (port && (!peer_port || strtol(port + 1, NULL, 10) == peer_port))
            LIST_ADD(process->sockets, xstrdup(text_or(socket->local, "")));
        if (process->connections.count <= MOST_CONNECTIONS)
            LIST_ADD(process->connections, port ? name_end(socket->local, socket->peer) : text_new(link));
    }
    if (process->connections.count > MOST_CONNECTIONS)
        NameList_release(&process->connections);
}

char *sockets_other_end(SocketTables *tables, const Target *target, const char *link) {
    AUTO_FREE char *namespace = proc_read_link(target_path(target, "ns/net").text);
    const Socket *socket = find_socket(tables, target, namespace, TCP_TABLES, link);
    if (socket->peer)
        return name_end(socket->peer, socket->local);
    uint32_t peer = unix_peer_of((uint32_t)strtoul(link + strcspn(link, "0123456789"), NULL, 10));
    return peer ? xformat("socket:[%u]", peer) : NULL;
}

char *sockets_describe(SocketTables *tables, const Target *target, const char *link) {
    AUTO_FREE char *namespace = proc_read_link(target_path(target, "ns/net").text);
    const Socket *socket = find_socket(tables, target, namespace, COUNT_OF(TABLE_NAMES), link);
    return text_new(text_or(socket->peer, socket->local));
}
