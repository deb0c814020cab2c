/* How this process looks from outside. */
#pragma once

/* Gives it the name that `ps` shows, and that `pkill` and `killall` match. Its arguments stay. */
void own_process_rename(const char *name);

/* Unmaps the pages of its program and libraries, for a process that will now sleep. Those that it uses again
 * come back from the page cache. */
void own_process_shed_code(void);
