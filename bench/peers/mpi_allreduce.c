// Times MPI_Allreduce on float32, and prints the median microseconds for each BYTES:CALLS as a JSON list.
// "apart" leaves the term as it is and puts the sum in another buffer, as Lockstep does; "in-place" overwrites it.
//   mpicc -O2 mpi_allreduce.c -o mpi_allreduce && mpirun -n 2 mpi_allreduce apart|in-place BYTES:CALLS...
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_microseconds(int bytes, int calls, int in_place) {
    int length = bytes / sizeof(float);
    float *term = malloc(bytes), *sum = calloc(bytes, 1);
    double *times = malloc(calls * sizeof *times);
    for (int i = 0; i < length; i++) term[i] = 1;
    for (int i = 0; i < calls; i++) {
        double start = MPI_Wtime();
        MPI_Allreduce(in_place ? MPI_IN_PLACE : term, sum, length, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        times[i] = MPI_Wtime() - start;
    }
    qsort(times, calls, sizeof *times, ascending);
    double median = times[calls / 2];
    free(term), free(sum), free(times);
    return 1e6 * median;
}

int main(int argc, char **argv) {
    int rank, bytes, calls;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 2; i < argc; i++) {
        if (sscanf(argv[i], "%d:%d", &bytes, &calls) != 2) MPI_Abort(MPI_COMM_WORLD, 2);
        double median = median_microseconds(bytes, calls, strcmp(argv[1], "in-place") == 0);
        if (rank == 0) printf("%s%.3f%s", i == 2 ? "[" : ", ", median, i == argc - 1 ? "]\n" : "");
    }
    MPI_Finalize();
}
