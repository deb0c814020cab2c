/* Loads the store at MASTER_PORT with 64 clients that each set a key, read it back and add to a counter, one
 * request at a time, and prints the operations done in a second. A Python client would be the slower side. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CLIENTS 64
#define ROUNDS 600
#define OPERATIONS_IN_ROUND 3
#define VALUE_SIZE 64
#define MAGIC 0x3C85F7CE

enum {
    VALIDATE = 0,
    SET = 1,
    GET = 3,
    ADD = 4
};

typedef struct {
    char bytes[256];
    size_t length;
} Request;

static void put(Request *request, const void *data, size_t length) {
    memcpy(request->bytes + request->length, data, length);
    request->length += length;
}

static void put_sized(Request *request, const void *data, uint64_t length) {
    put(request, &length, sizeof length);
    put(request, data, length);
}

static void send_request(int fd, const Request *request) {
    if (write(fd, request->bytes, request->length) != (ssize_t)request->length)
        err(1, "write");
}

static void receive(int fd, void *reply, size_t length) {
    if (recv(fd, reply, length, MSG_WAITALL) != (ssize_t)length)
        errx(1, "the store closed a connection");
}

static int connect_client(uint16_t port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    Request hello = {{VALIDATE}, 1};
    put(&hello, &(uint32_t){MAGIC}, sizeof(uint32_t));
    send_request(fd, &hello);
    return fd;
}

static void set_and_get(const int *clients, int round) {
    char value[VALUE_SIZE];
    memset(value, round, sizeof value);
    for (int i = 0; i < CLIENTS; i++) {
        Request set = {{SET}, 1};
        Request get = {{GET}, 1};
        put_sized(&set, &i, sizeof i);
        put_sized(&set, value, sizeof value);
        put_sized(&get, &i, sizeof i);
        send_request(clients[i], &set);
        send_request(clients[i], &get);
    }
    for (int i = 0; i < CLIENTS; i++) {
        char reply[sizeof(uint64_t) + VALUE_SIZE];
        receive(clients[i], reply, sizeof reply);
        if (memcmp(reply + sizeof(uint64_t), value, sizeof value) != 0)
            errx(1, "the store gave a wrong value");
    }
}

static void add(const int *clients) {
    Request request = {{ADD}, 1};
    put_sized(&request, "counter", strlen("counter"));
    put(&request, &(int64_t){1}, sizeof(int64_t));
    for (int i = 0; i < CLIENTS; i++)
        send_request(clients[i], &request);
    for (int i = 0; i < CLIENTS; i++)
        receive(clients[i], &(int64_t){0}, sizeof(int64_t));
}

int main(void) {
    const char *port = getenv("MASTER_PORT");
    if (!port)
        errx(2, "MASTER_PORT is not set");
    int clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = connect_client((uint16_t)strtol(port, NULL, 10));
    struct timespec began;
    struct timespec ended;
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int round = 0; round < ROUNDS; round++) {
        set_and_get(clients, round);
        add(clients);
    }
    clock_gettime(CLOCK_MONOTONIC, &ended);
    double seconds = (double)(ended.tv_sec - began.tv_sec) + (double)(ended.tv_nsec - began.tv_nsec) / 1e9;
    printf("%f\n", CLIENTS * ROUNDS * OPERATIONS_IN_ROUND / seconds);
    return 0;
}
