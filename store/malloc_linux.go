package store

/*
#include <malloc.h>

// glibc would map an arena for each of Go's threads, though only SQLite allocates, and under one lock.
// This has to run before those threads start.
__attribute__((constructor)) static void use_one_arena(void) {
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1);
#endif
}
*/
import "C"
