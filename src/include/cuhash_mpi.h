/* The MPI transport for sharded tables, in the library cuhash_mpi. The caller owns MPI_Init and
 * MPI_Finalize. */
#ifndef CUHASH_MPI_H
#define CUHASH_MPI_H

#include <mpi.h>

#include "cuhash_sharded.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Collective. Fills in a transport over an intracommunicator, which must outlive the calls that use
 * it. The transport needs no release. It uses only collective operations, so the caller's
 * point-to-point messages may be in flight. */
CUHASH_API cuhash_status cuhash_mpi_init_transport(MPI_Comm communicator,
                                                   cuhash_transport *transport,
                                                   cuhash_error *error);

#ifdef __cplusplus
}
#endif

#endif
