CFLAGS = -O2 -Wall

bench: bench.c dot.h libdot.so
	$(CC) $(CFLAGS) bench.c -L. -ldot -Wl,-rpath,"$(CURDIR)" -o $@

libdot.so: dot.c dot.h config.h
	$(CC) $(CFLAGS) -shared -fPIC dot.c -o $@
