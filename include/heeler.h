/* heeler's C API. */
#ifndef HEELER_H
#define HEELER_H
#endif
