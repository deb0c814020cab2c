/* One function for each command. `argv[0]` is the command's name, and the result is the exit code. */
#pragma once

int command_run(int argc, char **argv);
int command_why(int argc, char **argv);
int command_stacks(int argc, char **argv);
int command_report(int argc, char **argv);
int command_beat(int argc, char **argv);

/* heeler runs these itself. */
int command_capture(int argc, char **argv);
int command_last_words(int argc, char **argv);
int command_notify(int argc, char **argv);
