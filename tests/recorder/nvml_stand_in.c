/* A stand-in for libnvidia-ml.so.1, with invented readings.
 *
 * GPU i draws 100 + 10 i watts. The scenario is a folder, named by NVML_STAND_IN, of files that
 * hold one number each. They are read on every call, so a test can change them mid-run:
 *
 *   count              how many GPUs there are (default 2)
 *   init               the error code of nvmlInitWithFlags
 *   error.I            the error code of every call on GPU I
 *   error.I.WHAT       the error code of one call: handle, power, memory, energy, ...
 *   power.I, limit.I   milliwatts
 *   reset.I            Unix time in ms at which the energy counter was zero
 *   mig.I              1 if the GPU is in MIG mode
 *   processes.I        how many processes GPU I lists. Set to 0, the GPU also reads as idle.
 *   pid.I.N            the pid of its Nth process, from 0
 *   activity.I.N       that process's share of the GPU's time, in %
 *   clients.I          how many of its processes, the last ones, are MPS clients. Pid 4300 is
 *                      the MPS server.
 *   utilization.I      percent
 *   memory.I           MiB in use
 *   model.I            a number in the GPU's name
 *
 * Without NVML_STAND_IN there are 8 healthy GPUs and no file is read.
 * -DOLD_DRIVER leaves out the functions that driver 470 lacks.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, BAD_VERSION = 25 };
enum { MIG_SLICE = 1000 };
#define MIB (1024ULL * 1024)

typedef unsigned long long u64;
typedef struct { u64 total, free, used; } memory_v1;
typedef struct { unsigned version; u64 total, reserved, free, used; } memory_v2;
typedef struct { unsigned gpu, memory; } utilization;
typedef struct { unsigned version, sensor; int temperature; } temperature_v1;
typedef struct { unsigned pid; u64 used; unsigned gpu_instance, compute_instance; } process;
typedef struct { unsigned pid; u64 time; unsigned sm, memory, encoder, decoder; } process_sample;

static long long setting(const char *pattern, int gpu, const char *what, long long fallback) {
    const char *folder = getenv("NVML_STAND_IN");
    if (!folder) return fallback;
    char name[64], path[4096];
    snprintf(name, sizeof name, pattern, gpu, what);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file) return fallback;
    long long value;
    if (fscanf(file, "%lld", &value) != 1) value = fallback;
    fclose(file);
    return value;
}

static int index_of(void *device) { return (int)(intptr_t)device - 1; }
static void *handle_of(int gpu) { return (void *)(intptr_t)(gpu + 1); }
static int gpu_count(void) { return setting("count", 0, "", getenv("NVML_STAND_IN") ? 2 : 8); }
static unsigned power_mw(int gpu) { return setting("power.%d", gpu, "", 100000 + 10000 * gpu); }

/* Declares `gpu`, and returns the scenario's error if it has one. */
#define ENTER(what) \
    int gpu = index_of(device); \
    int error = setting("error.%d", gpu, "", setting("error.%d.%s", gpu, what, SUCCESS)); \
    if (error) return error

int nvmlInitWithFlags(unsigned flags) { return setting("init", 0, "", SUCCESS); }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int error) { return "stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = gpu_count(); return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **out) {
    if ((int)index >= gpu_count()) return INVALID_ARGUMENT;
    void *device = handle_of(index);
    ENTER("handle");
    *out = device;
    return SUCCESS;
}

/* There is one MIG slice, on GPU 1. */
int nvmlDeviceGetHandleByUUID(const char *uuid, void **out) {
    if (strcmp(uuid, "MIG-slice")) return NOT_FOUND;
    *out = handle_of(MIG_SLICE);
    return SUCCESS;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *device, void **out) {
    if (index_of(device) != MIG_SLICE) return INVALID_ARGUMENT;
    *out = handle_of(1);
    return SUCCESS;
}

int nvmlDeviceGetMigMode(void *device, unsigned *current, unsigned *pending) {
    ENTER("mig");
    *current = *pending = setting("mig.%d", gpu, "", 0);
    return SUCCESS;
}

int nvmlDeviceGetName(void *device, char *name, unsigned size) {
    ENTER("name");
    snprintf(name, size, "Simulated stand-in %lld", setting("model.%d", gpu, "", 100));
    return SUCCESS;
}

int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size) {
    ENTER("uuid");
    snprintf(uuid, size, "GPU-ab%02x0000-0000-0000-0000-000000000000", gpu);
    return SUCCESS;
}

int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts) {
    ENTER("power");
    *milliwatts = power_mw(gpu);
    return SUCCESS;
}

int nvmlDeviceGetEnforcedPowerLimit(void *device, unsigned *milliwatts) {
    ENTER("limit");
    *milliwatts = setting("limit.%d", gpu, "", 300000);
    return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(void *device, u64 *millijoules) {
    ENTER("energy");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long long now_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    long long since_ms = now_ms - setting("reset.%d", gpu, "", 1700000000000LL);
    *millijoules = (u64)since_ms * power_mw(gpu) / 1000;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(void *device, memory_v1 *memory) {
    ENTER("memory");
    *memory = (memory_v1){16384 * MIB, 13836 * MIB, 2548 * MIB};
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(void *device, utilization *rates) {
    ENTER("utilization");
    int usual = setting("processes.%d", gpu, "", 1) ? 87 : 0;
    *rates = (utilization){setting("utilization.%d", gpu, "", usual), 40};
    return SUCCESS;
}

int nvmlDeviceGetClockInfo(void *device, unsigned type, unsigned *megahertz) {
    ENTER("clock");
    *megahertz = type == 1 ? 1410 : 5000;
    return SUCCESS;
}

int nvmlSystemGetProcessName(unsigned pid, char *name, unsigned size) {
    if (pid != 4242 && pid != 4300) return NOT_FOUND;
    snprintf(name, size, pid == 4242 ? "python" : "/usr/bin/nvidia-cuda-mps-server");
    return SUCCESS;
}

#ifdef OLD_DRIVER
#define LISTING(name) name##_v2

int nvmlDeviceGetTemperature(void *device, unsigned sensor, unsigned *celsius) {
    ENTER("temperature");
    *celsius = 61;
    return SUCCESS;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, u64 *reasons) {
    ENTER("throttle");
    *reasons = 0x24;
    return SUCCESS;
}

#else
#define LISTING(name) name##_v3

int nvmlDeviceGetMemoryInfo_v2(void *device, memory_v2 *memory) {
    ENTER("memory");
    if (memory->version != 0x02000028) return BAD_VERSION;
    u64 used = setting("memory.%d", gpu, "", 2048);
    *memory = (memory_v2){memory->version, 16384 * MIB, 500 * MIB, 13836 * MIB, used * MIB};
    return SUCCESS;
}

int nvmlDeviceGetTemperatureV(void *device, temperature_v1 *reading) {
    ENTER("temperature");
    if (reading->version != 0x0100000C) return BAD_VERSION;
    reading->temperature = 61;
    return SUCCESS;
}

int nvmlDeviceGetCurrentClocksEventReasons(void *device, u64 *reasons) {
    ENTER("throttle");
    *reasons = 0x24;
    return SUCCESS;
}

#endif

static long long process_setting(const char *pattern, int gpu, unsigned number, long long fallback) {
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    return setting(pattern, gpu, text, fallback);
}

static unsigned process_count(int gpu) { return setting("processes.%d", gpu, "", gpu ? 0 : 2); }
static unsigned pid_of(int gpu, unsigned n) { return process_setting("pid.%d.%s", gpu, n, 4242 + n); }

int nvmlDeviceGetProcessUtilization(void *device, process_sample *list, unsigned *count, u64 since) {
    ENTER("activity");
    if (process_setting("activity.%d.%s", gpu, 0, -1) < 0) return NOT_FOUND;
    unsigned room = *count;
    *count = process_count(gpu);
    if (!list || room < *count) return INSUFFICIENT_SIZE;
    for (unsigned n = 0; n < *count; n++)
        list[n] = (process_sample){pid_of(gpu, n), since, process_setting("activity.%d.%s", gpu, n, 0)};
    return SUCCESS;
}

static int list_processes(int gpu, unsigned first, unsigned end, unsigned *count, process *list) {
    unsigned room = *count;
    *count = end - first;
    if (room < *count) return INSUFFICIENT_SIZE;
    for (unsigned n = first; n < end; n++)
        list[n - first] = (process){pid_of(gpu, n), n == 1 ? ~0ULL : 1024 * MIB, ~0U, ~0U};
    return SUCCESS;
}

/* By default GPU 0 has two processes, the second with unknown memory and no name. */
int LISTING(nvmlDeviceGetComputeRunningProcesses)(void *device, unsigned *count, process *list) {
    ENTER("processes");
    return list_processes(gpu, 0, process_count(gpu) - setting("clients.%d", gpu, "", 0), count, list);
}

int LISTING(nvmlDeviceGetMPSComputeRunningProcesses)(void *device, unsigned *count, process *list) {
    ENTER("clients");
    unsigned end = process_count(gpu);
    return list_processes(gpu, end - setting("clients.%d", gpu, "", 0), end, count, list);
}
