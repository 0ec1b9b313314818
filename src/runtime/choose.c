#include "runtime/choose.h"

#include <cpuid.h>
#include <errno.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/text.h"

#define CPUID_FEATURES 1
#define CPUID_EXTENDED_FEATURES 0x80000001
#define ECX_VMX (1U << 5)
#define ECX_SVM (1U << 2)

static bool cpu_has(unsigned leaf, unsigned ecx_bit)
{
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;

    return __get_cpuid(leaf, &eax, &ebx, &ecx, &edx) && (ecx & ecx_bit);
}

int kvm_check(struct error *error)
{
    /* Paravirtual KVM opens and makes VMs without these, but runs only kernels built for it. */
    if (!cpu_has(CPUID_FEATURES, ECX_VMX) && !cpu_has(CPUID_EXTENDED_FEATURES, ECX_SVM))
        return FAIL(error, ERROR_PRECONDITION,
                    "the CPU offers neither vmx nor svm, so no /dev/kvm here can run a stock "
                    "kernel; enable virtualisation in the firmware, or nested virtualisation for "
                    "this VM");

    AUTO_CLOSE int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0 && errno == EACCES)
        return FAIL(error, ERROR_PRECONDITION,
                    "this user may not open /dev/kvm; run `sudo usermod -aG kvm $USER` and log in "
                    "again");
    if (kvm < 0 && errno == ENOENT)
        return FAIL(error, ERROR_PRECONDITION,
                    "/dev/kvm is missing; load kvm_intel or kvm_amd, or pass the device into this "
                    "container");

    AUTO_CLOSE int vm = kvm < 0 ? -1 : ioctl(kvm, KVM_CREATE_VM, 0);
    return vm < 0 ? FAIL_ERRNO(error, "/dev/kvm cannot make a VM") : 0;
}

static int try_runtime(const struct runtime *runtime, struct choice *choice, struct error *error)
{
    choice->runtime = runtime;
    if (runtime->probe(&choice->installation, error) == 0)
        return 0;
    installation_release(&choice->installation);
    return -1;
}

int runtime_check_name(const char *wanted, struct error *error)
{
    if (runtime_find(wanted) || text_equal(wanted, "auto"))
        return 0;
    return FAIL(error, ERROR_INVALID, "there is no runtime '%s'; use auto, firecracker or qemu",
                wanted);
}

int runtime_choose(const char *wanted, struct choice *choice, struct error *error)
{
    const struct runtime *named = runtime_find(wanted);
    struct error obstacle = {0};

    *choice = (struct choice){.reason = "it was asked for"};
    if (runtime_check_name(wanted, error) < 0)
        return -1;
    choice->kvm = kvm_check(&obstacle) == 0;

    if (choice->kvm && named != &runtime_qemu &&
        try_runtime(&runtime_firecracker, choice, &obstacle) == 0) {
        if (!named)
            text_copy(choice->reason, sizeof(choice->reason),
                      "KVM works and Firecracker is installed");
        return 0;
    }
    if (named == &runtime_firecracker)
        return FAIL(error, ERROR_PRECONDITION, "cannot use Firecracker: %s", obstacle.message);

    if (try_runtime(&runtime_qemu, choice, error) < 0)
        return named ? -1
                     : FAIL_WRAP(error, "Firecracker cannot run (%s), nor can QEMU",
                                 obstacle.message);
    if (obstacle.code)
        text_copy(choice->reason, sizeof(choice->reason), obstacle.message);
    return 0;
}
