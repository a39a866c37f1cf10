#include "kernels/array/elements.h"

// The definitions, which follow the declarations.
#include "kernels/array/load_store.h"
