package mount

/*
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Only a process with one thread may join a namespace, so this has to run before Go's runtime does.
__attribute__((constructor)) static void join_namespaces(void) {
	char *next = getenv("HANDCAR_ENTER");
	for (int fd; next && (fd = strtol(next, &next, 10)) > 0; close(fd)) {
		if (setns(fd, 0) != 0) {
			perror("handcar: join the job's mounts");
			_exit(126);
		}
	}
}
*/
import "C"
