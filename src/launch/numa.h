#pragma once

#define NUMA_MODES "node, socket, exclusive, core-complex"
