package main

/*
#include <malloc.h>
#include <sys/mman.h>

extern char __executable_start[], _edata[];

// Every job starts this program twice. This has to come before Go's runtime starts.
__attribute__((constructor)) static void start_cheaply(void) {
	// Read from disk in small pages, the program costs each start hundreds of faults while it stays cached.
	madvise(__executable_start, (_edata - __executable_start) & ~0x1fffffL, MADV_HUGEPAGE);
#ifdef M_ARENA_MAX
	// glibc would reserve 64 MiB of addresses for each thread that calls SQLite, which soon uses up a `ulimit -v`.
	mallopt(M_ARENA_MAX, 1);
#endif
}
*/
import "C"
