// Worker threads under one watchdog, with a guard that leaves a section on every path.
//
//   c++ watched.cpp $(pkg-config --cflags --libs heeler) -pthread -o watched
//   HEELER_WATCHDOG_TIMEOUT=1s ./watched hang
#include <heeler.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <memory>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

class Section {
  public:
    Section(const char *name, double seconds) {
        heeler_section_enter(name, seconds);
    }
    ~Section() {
        heeler_section_leave();
    }
    Section(const Section &) = delete;
    Section &operator=(const Section &) = delete;
};

static void work(heeler_watchdog *watchdog, bool hangs) {
    for (int batch = 0; batch < 10; batch++) {
        Section section("batch", 60);
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        heeler_watchdog_beat(watchdog);
    }
    if (hangs)
        pause();
}

int main(int argc, char **argv) {
    bool hangs = argc > 1 && std::string(argv[1]) == "hang";
    auto on_triggered = [](void *) { std::fputs("giving up\n", stderr); };
    std::unique_ptr<heeler_watchdog, decltype(&heeler_watchdog_stop)> watchdog(
        heeler_watchdog_start(60, STDERR_FILENO, SIGTERM, on_triggered, nullptr), heeler_watchdog_stop);
    if (!watchdog) {
        std::perror("heeler_watchdog_start");
        return 1;
    }

    std::vector<std::thread> threads(4);
    for (auto &thread : threads)
        thread = std::thread(work, watchdog.get(), hangs);
    for (auto &thread : threads)
        thread.join();
    std::puts("done");
}
