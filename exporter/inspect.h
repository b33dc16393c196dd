/* `pprof_exporter inspect`: why is this stack broken, and what do I change? */
#pragma once

/* `argv[0]` is "inspect". Returns the exit status. */
int inspect_main(int argc, char **argv);
