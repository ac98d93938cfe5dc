#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "tests/unit/planning.h"

#define CLOUDS                                                                                                         \
    "providers: {lambda: {backstop: none}, aws: {regions: [us-east-1]}, runpod: {}}\nbudget: {monthly: $100000}\n"
#define POOL(more) CLOUDS "burst: [{name: pool, max_nodes: 9" more "}]\n"
#define OWN "baseline: [{name: a, host: a}, {name: b, host: b}]\n"
#define GPU "resources: {gpus: 1}\n"
#define OWN_GPU "{\"gpus\": [{\"index\": 0, \"name\": \"NVIDIA H100\", \"memory_mib\": 81559}]}"
#define TREE "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void two_offers(struct planning *p)
{
    planning_offer(p, "lambda", (struct offer){ "cheap", .price = 2 * DOLLAR });
    planning_offer(p, "aws", (struct offer){ "dear", .price = 3 * DOLLAR });
}

static void own_servers_come_first_then_a_warm_machine_then_the_cheapest_offer(void **state)
{
    struct planning *p = *state;
    two_offers(p);
    planning_apply(p, POOL("") OWN);
    planning_connect(p, p->model->servers[0], "{}");
    planning_connect(p, p->model->servers[1], OWN_GPU);
    struct run *first = planning_submit(p, GPU), *second = planning_submit(p, GPU);
    assert_string_equal(planning_node_of(first)->name, "b");
    assert_string_equal(planning_newest(p)->type, "cheap");
    planning_boot(p);
    struct node *warm = planning_node_of(second);
    planning_finish(p, second);
    assert_ptr_equal(planning_node_of(planning_submit(p, GPU)), warm);
    assert_string_equal(planning_node_of(planning_submit(p, ""))->name, "a");
    assert_int_equal(fleet_rented(p->model), 1);
}

static void a_waiting_job_takes_the_machine_that_is_ready_first(void **state)
{
    struct planning *p = *state;
    two_offers(p);
    planning_apply(p, POOL(", idle_timeout: 1m"));
    struct run *first = planning_submit(p, GPU);
    planning_boot(p);
    struct node *busy = planning_node_of(first);
    struct run *second = planning_submit(p, GPU);
    assert_int_equal(fleet_rented(p->model), 2);
    planning_finish(p, first);
    assert_ptr_equal(planning_node_of(second), busy);
    planning_pass(p, 2 * MINUTE);
    assert_int_equal(fleet_rented(p->model), 1);
}

static void a_job_takes_a_machine_in_the_instant_that_it_would_be_released(void **state)
{
    struct planning *p = *state;
    two_offers(p);
    planning_apply(p, POOL(", idle_timeout: 1m"));
    struct run *first = planning_submit(p, GPU);
    planning_boot(p);
    planning_finish(p, first);
    planning_pass(p, MINUTE - 1);
    model_advance(p->model, p->model->now + 1);
    assert_non_null(planning_node_of(planning_submit(p, GPU)));
    planning_pass(p, HOUR);
    assert_int_equal(p->deletes, 0);
}

static void a_job_without_gpus_rents_none_while_an_own_server_fits(void **state)
{
    struct planning *p = *state;
    two_offers(p);
    planning_apply(p, POOL("") "baseline: [{name: a, host: a}]");
    planning_connect(p, p->model->servers[0], "{}");
    planning_submit(p, "resources: {cpus: 4}");
    assert_null(planning_node_of(planning_submit(p, "resources: {cpus: 4}")));
    assert_int_equal(fleet_rented(p->model), 0);
    planning_submit(p, "resources: {cpus: 12}");
    assert_int_equal(fleet_rented(p->model), 1);
}

static void a_job_waits_for_a_machine_that_comes_free_as_soon_as_one_would_boot(void **state)
{
    struct planning *p = *state;
    const char *detail;
    two_offers(p);
    planning_apply(p, POOL("") "baseline: [{name: a, host: a}]");
    planning_connect(p, p->model->servers[0], OWN_GPU);
    planning_submit(p, GPU "estimate: 1h");
    planning_pass(p, 58 * MINUTE);
    struct run *waiting = planning_submit(p, GPU);
    assert_int_equal(fleet_rented(p->model), 0);
    assert_int_equal(run_waits_for(waiting, &detail), REASON_BUSY);
    planning_submit(p, GPU);
    assert_int_equal(fleet_rented(p->model), 1);
    /* The estimate was wrong. */
    planning_pass(p, 6 * MINUTE);
    assert_int_equal(fleet_rented(p->model), 2);
}

static void a_refused_offer_is_set_aside_and_the_next_is_tried_at_once(void **state)
{
    struct planning *p = *state;
    two_offers(p);
    p->sold_out = "cheap";
    planning_apply(p, POOL(""));
    planning_submit(p, GPU);
    assert_string_equal(planning_newest(p)->type, "dear");
    planning_pass(p, MINUTE);
    planning_submit(p, GPU);
    assert_int_equal(p->refusals, 1);
    p->sold_out = NULL;
    planning_pass(p, 15 * MINUTE);
    planning_submit(p, GPU);
    assert_string_equal(planning_newest(p)->type, "cheap");
}

static void the_only_offer_is_tried_again_ever_more_slowly(void **state)
{
    struct planning *p = *state;
    const char *detail;
    planning_offer(p, "lambda", (struct offer){ "only", .price = DOLLAR });
    p->sold_out = "only";
    planning_apply(p, POOL(""));
    struct run *run = planning_submit(p, GPU);
    planning_pass(p, HOUR);
    assert_in_range(p->refusals, 10, 25);
    assert_int_equal(run_waits_for(run, &detail), REASON_NO_CAPACITY);
    assert_non_null(strstr(detail, "it is sold out"));
}

static void the_whole_cost_counts_disk_boot_and_egress(void **state)
{
    struct planning *p = *state;
    struct err err;
    two_offers(p);
    planning_offer(p, "aws", (struct offer){ "disk", .price = DOLLAR, .disk_price = 20 * DOLLAR });
    planning_offer(p, "runpod", (struct offer){ "boots", .price = 1900000 });
    planning_apply(p, POOL(""));
    planning_submit(p, GPU "image: runpod/pytorch\nestimate: 10m");
    assert_string_equal(planning_newest(p)->type, "cheap");
    planning_submit(p, GPU "image: runpod/pytorch\nestimate: 10h");
    assert_string_equal(planning_newest(p)->type, "boots");
    auto_json json_t *lineage = json_pack("{s{sI}}", "input_bytes", "s3://bucket/data/", (json_int_t)(100 * GIB));
    assert_non_null(planning_try(p, "user", GPU "inputs: {data: 's3://bucket/data/'}", lineage, &err));
    assert_string_equal(planning_newest(p)->type, "dear");
}

static void a_node_that_holds_the_data_is_preferred(void **state)
{
    struct planning *p = *state;
    struct err err;
    planning_apply(p, OWN);
    planning_connect(p, p->model->servers[0], "{}");
    planning_connect(p, p->model->servers[1], "{\"millicpus\": 2000, \"cached\": [\"" TREE "\"]}");
    auto_json json_t *lineage = json_pack("{s{ss}}", "inputs", "clicks", TREE);
    assert_string_equal(planning_node_of(planning_try(p, "user", "inputs: {data: clicks}", lineage, &err))->name, "b");
    assert_string_equal(planning_node_of(planning_submit(p, ""))->name, "a");
}

static void what_nothing_can_run_is_refused_with_its_cause(void **state)
{
    static const struct {
        const char *run, *cause;
    } cases[] = {
        { "resources: {gpus: 'H100:4'}", "too few GPUs" },
        { "resources: {gpus: L4}", "another kind of GPU" },
        { "resources: {gpus: A10}", "its price is not known" },
        { "resources: {gpus: T4}", "the pool's `regions` leave it out" },
        { "resources: {gpus: H200}", "more than the pool's max_price" },
        { "resources: {gpus: V100}", "only images that start sshd" },
        { "resources: {gpus: V100}\nimage: runpod/own\nregistry_secret: LOGIN", "only public images" },
        { "resources: {gpus: 1, arch: arm64}", "it is not arm64" },
        { GPU "require: {residency: eu}", "lacks a label" },
        { GPU "estimate: 10h\nmax_cost: $5", "cannot pay for this run" },
    };
    struct planning *p = *state;
    two_offers(p);
    planning_offer(p, "lambda", (struct offer){ "unpriced", .gpu = "A10" });
    planning_offer(p, "lambda", (struct offer){ "far", "west", .gpu = "T4", .price = DOLLAR });
    planning_offer(p, "lambda", (struct offer){ "dearest", .gpu = "H200", .price = 9 * DOLLAR });
    planning_offer(p, "runpod", (struct offer){ "pod", .gpu = "V100", .price = DOLLAR });
    planning_apply(p, POOL(", regions: [east], max_price: $4/h"));
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct err err;
        assert_null(planning_try(p, "user", cases[i].run, NULL, &err));
        if (!strstr(err.msg, cases[i].cause))
            fail_msg("%s: %s", cases[i].run, err.msg);
    }
    assert_int_equal(p->model->runs.count, 0);
}

static void a_container_is_reused_only_for_its_image(void **state)
{
    struct planning *p = *state;
    planning_offer(p, "runpod", (struct offer){ "pod", .price = DOLLAR });
    planning_apply(p, POOL(""));
    struct run *first = planning_submit(p, GPU "image: runpod/one");
    planning_boot(p);
    planning_finish(p, first);
    assert_null(planning_node_of(planning_submit(p, GPU "image: runpod/two")));
    assert_non_null(planning_node_of(planning_submit(p, GPU "image: runpod/one")));
}

static void spot_falls_back_at_once_unless_a_deadline_leaves_time(void **state)
{
    struct planning *p = *state;
    planning_offer(p, "aws", (struct offer){ "spot", .spot = true, .price = DOLLAR });
    planning_offer(p, "aws", (struct offer){ "demand", .price = 3 * DOLLAR });
    planning_apply(p, POOL(", spot: prefer"));
    planning_submit(p, GPU);
    assert_true(planning_newest(p)->spot);
    p->sold_out = "spot";
    planning_submit(p, GPU);
    assert_false(planning_newest(p)->spot);
    planning_boot(p);

    planning_submit(p, GPU "checkpoint: state\nestimate: 4h\ndeadline: 6h");
    planning_pass(p, 100 * MINUTE);
    assert_int_equal(fleet_rented(p->model), 2);
    planning_pass(p, 15 * MINUTE);
    assert_int_equal(fleet_rented(p->model), 3);
    assert_false(planning_newest(p)->spot);
}

static void a_deadline_risks_no_spot_machine_whose_loss_it_could_not_make_up(void **state)
{
    struct planning *p = *state;
    planning_offer(p, "aws", (struct offer){ "spot", .spot = true, .price = DOLLAR });
    planning_offer(p, "aws", (struct offer){ "demand", .price = 3 * DOLLAR });
    planning_apply(p, POOL(", spot: prefer"));
    planning_submit(p, GPU "estimate: 4h\ndeadline: 6h");
    assert_false(planning_newest(p)->spot);
    planning_submit(p, GPU "estimate: 4h\ndeadline: 9h");
    assert_true(planning_newest(p)->spot);
}

static void auto_keeps_a_machine_only_while_jobs_keep_coming(void **state)
{
    struct planning *p = *state;
    two_offers(p);
    planning_apply(p, POOL(", idle_timeout: auto"));
    for (int round = 0; round < 12; round++) {
        struct run *run = planning_submit(p, GPU);
        planning_pass(p, planning_node_of(run) ? 0 : 3 * MINUTE);
        planning_boot(p);
        planning_finish(p, run);
        planning_pass(p, MINUTE);
        if (round == 0 || round > 5)
            assert_int_equal(fleet_rented(p->model), round > 0);
    }
    planning_pass(p, 20 * MINUTE);
    assert_int_equal(fleet_rented(p->model), 0);
}

static void a_run_whose_estimate_cannot_be_paid_waits_for_money(void **state)
{
    struct planning *p = *state;
    const char *detail;
    planning_offer(p, "lambda", (struct offer){ "only", .price = DOLLAR });
    planning_apply(
        p, "providers: {lambda: {backstop: none}}\nburst: [{name: pool, max_nodes: 9}]\nbudget: {monthly: $15}");
    planning_submit(p, GPU "estimate: 10h");
    planning_boot(p);
    /* Only two of the first run's ten hours are reserved, but it has first claim on the rest. */
    struct run *second = planning_submit(p, GPU "estimate: 8h");
    assert_int_equal(run_waits_for(second, &detail), REASON_BUDGET);
    planning_submit(p, GPU "estimate: 3h");
    assert_int_equal(fleet_rented(p->model), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLANNING_TEST(own_servers_come_first_then_a_warm_machine_then_the_cheapest_offer),
        PLANNING_TEST(a_waiting_job_takes_the_machine_that_is_ready_first),
        PLANNING_TEST(a_job_takes_a_machine_in_the_instant_that_it_would_be_released),
        PLANNING_TEST(a_job_without_gpus_rents_none_while_an_own_server_fits),
        PLANNING_TEST(a_job_waits_for_a_machine_that_comes_free_as_soon_as_one_would_boot),
        PLANNING_TEST(a_refused_offer_is_set_aside_and_the_next_is_tried_at_once),
        PLANNING_TEST(the_only_offer_is_tried_again_ever_more_slowly),
        PLANNING_TEST(the_whole_cost_counts_disk_boot_and_egress),
        PLANNING_TEST(a_node_that_holds_the_data_is_preferred),
        PLANNING_TEST(what_nothing_can_run_is_refused_with_its_cause),
        PLANNING_TEST(a_container_is_reused_only_for_its_image),
        PLANNING_TEST(spot_falls_back_at_once_unless_a_deadline_leaves_time),
        PLANNING_TEST(a_deadline_risks_no_spot_machine_whose_loss_it_could_not_make_up),
        PLANNING_TEST(auto_keeps_a_machine_only_while_jobs_keep_coming),
        PLANNING_TEST(a_run_whose_estimate_cannot_be_paid_waits_for_money),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
