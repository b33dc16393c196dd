/* GLib's locks and reference counts use futexes and atomics that ThreadSanitizer cannot see. Linked
 * into the daemon, this tells it of the order that they impose. */
#include <dlfcn.h>
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static _Thread_local __typeof__(&(name)) real;                                             \
        real = real ? real : (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);                         \
    })

void g_mutex_lock(GMutex *mutex)
{
    REAL(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

gboolean g_mutex_trylock(GMutex *mutex)
{
    gboolean is_locked = REAL(g_mutex_trylock)(mutex);
    if (is_locked)
        __tsan_acquire(mutex);
    return is_locked;
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_cond_wait)(cond, mutex);
    __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    __tsan_release(mutex);
    gboolean was_signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
    __tsan_acquire(mutex);
    return was_signalled;
}

static _Thread_local GDestroyNotify pending_clear;

static void acquire_and_clear(void *box)
{
    __tsan_acquire(box);
    if (pending_clear)
        pending_clear(box);
}

void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
    __tsan_release(mem_block);
    pending_clear = clear_func;
    REAL(g_atomic_rc_box_release_full)(mem_block, acquire_and_clear);
}
