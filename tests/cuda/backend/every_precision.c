/* Runs each test in every precision in one process, as loading NVIDIA's libraries takes longer than
 * most tests do. EMULATED_PRECISION lists some. The linker sends Criterion's calls here. */
#include "engine/core/text/patterns.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>
#include <stdlib.h>

void run_test_once(void (*body)(void)) __asm__("__real_criterion_internal_test_main");
void run_test(void (*body)(void)) __asm__("__wrap_criterion_internal_test_main");

static void (*test_body)(void);

static void run_in_every_precision(void)
{
    const char *chosen = getenv("EMULATED_PRECISION");
    int run_count = 0;
    for (enum precision precision = 0; precision < FLOAT_PRECISION_COUNT; precision++) {
        if (!chosen || has_list_item(chosen, precision_name(precision))) {
            cr_log_info("In %s", precision_name(precision));
            setenv("BRINE_PRECISION", precision_name(precision), 1);
            random_restart();
            test_body();
            run_count++;
        }
    }
    cr_assert_gt(run_count, 0, "there is no precision named %s", chosen);
}

void run_test(void (*body)(void))
{
    test_body = body;
    run_test_once(run_in_every_precision);
}
