// tools/lint fails unless clang-tidy finds fault with this.
int* no_pointer() { return 0; }
