make check
====
Makefile
====
A := t
include b.mk
check: x.o
	./$(A).sh
%.o: %.c
	cc $<

====
check:
