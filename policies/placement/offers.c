#include "policies/placement/offers.h"

#include <string.h>

#include "common/mem.h"
#include "policies/life/life.h"
#include "policies/placement/backfill.h"
#include "policies/placement/data.h"
#include "policies/placement/deadline.h"
#include "policies/placement/pools.h"

#define USUAL_RUN HOUR
/* A price is frozen at launch, so it must be a recent one. */
#define FRESH_PRICE (5 * MINUTE)
enum { CPUS_FOR_A_GPU = 4, LAUNCHES_AT_ONCE = 8 };

const char *pool_refuses(const struct pool_spec *pool, const struct cloud *cloud, const struct offer *offer)
{
    if (pool->providers.count && !strings_has(&pool->providers, cloud->name))
        return "the pool does not use this provider";
    if (pool->gpus.count && !strings_has(&pool->gpus, offer->gpu))
        return "the pool's `gpus` leave it out";
    if (pool->regions.count && offer->region[0] && !strings_has(&pool->regions, offer->region) &&
        !strings_has(&pool->regions, offer->zone))
        return "the pool's `regions` leave it out";
    if (pool->spot == (offer->spot ? SPOT_NEVER : SPOT_ONLY))
        return offer->spot ? "the pool rents no spot machines" : "the pool rents only spot machines";
    if (offer->price <= 0)
        return "its price is not known";
    return offer->price > pool->max_price ? "it costs more than the pool's max_price" : NULL;
}

static bool starts_sshd_if_needed(const struct account_spec *account, const char *image)
{
    const char *path = image + (text_starts(image, "docker.io/") ? strlen("docker.io/") : 0),
               *name = account->cloud->name;
    return !account->cloud->needs_sshd_in_image || text_equal(account->image, image) ||
           (text_starts(path, name) && path[strlen(name)] == '/');
}

static const char *misfit(const struct need *need, const struct choice *choice)
{
    const char *why = need->own_only ? "this task runs on own servers only" : NULL;
    if (need->new_at && !text_equal(need->new_at, choice->account->cloud->name))
        return "this launch check is for another provider";
    why = why ? why : shape_misfit(need, &choice->shape, &choice->shape.capacity, NULL);
    why = why ? why : pool_refuses(choice->pool, choice->account->cloud, choice->offer);
    why = why ? why : labels_misfit(need, &choice->pool->labels);
    if (!why && need->image && !starts_sshd_if_needed(choice->account->spec, need->image))
        return "it runs only images that start sshd: the provider's own, or the one that its `image` in the fleet file "
               "names";
    if (!why && task_step(need->task)->registry_secret && choice->account->cloud->rents_containers)
        return "it runs only public images, and the run has a `registry_secret`";
    if (!why && need->nodes > 1 && !choice->account->cloud->private_network)
        return "this provider has no private network, which a run on several nodes needs";
    const struct node *beside = need->beside;
    if (!why && beside &&
        (beside->account != choice->account || !text_equal(beside->type, choice->offer->type) ||
         (!choice->offer->sold_out && !text_equal(beside->region, choice->offer->region))))
        return "it is not like the group's other machines, or not in their region";
    if (!why && need->nodes > choice->pool->max_nodes)
        return "the pool's max_nodes is too low";
    return why || need->image ? why : "it runs containers: give an `image`, or a `default_image` in the fleet file";
}

static enum hindrance hinder(struct choice *choice, enum hindrance hindrance, const char *why)
{
    choice->why = why;
    return hindrance;
}

static enum hindrance present_hindrance(struct model *model, const struct need *need, struct choice *choice)
{
    const struct account *account = choice->account;
    int64_t count = need->missing ? need->missing : need->nodes;
    struct rental rental = { NULL, account->cloud, choice->pool, (choice->offer->price + choice->disk_price) * count };
    const struct setback *setback = setback_find(model, account, choice->offer);
    choice->strikes = setback ? setback->strikes : 0;
    choice->shortfall = lease_shortfall(model, need->task, &rental);
    if (choice->shortfall.reason == REASON_MAX_COST)
        return HINDRANCE_MAX_COST;
    const char *untimely = deadline_misfit(need, choice->offer->spot, false);
    if (untimely) {
        choice->retry_at = choice->offer->spot ? 0 : need->spot_until;
        return hinder(choice, HINDRANCE_DEADLINE, untimely);
    }
    bool stale = model->now - account->offers_at > FRESH_PRICE;
    if (account->failures || (stale && account->offer_failures))
        return hinder(choice, HINDRANCE_PROVIDER, account->problem);
    if (pool_state(model, choice->pool->name)->machines + count > choice->pool->max_nodes)
        return hinder(choice, HINDRANCE_POOL_FULL, "the pool is at its max_nodes");
    if (backfill_keeps_pool(model, need->task, choice->pool->name))
        return hinder(choice, HINDRANCE_POOL_FULL, "the pool's places are kept for a larger run");
    if (choice->offer->sold_out)
        return hinder(choice, HINDRANCE_STOCK, "it is sold out");
    if (setback && setback->retry_at > model->now) {
        choice->retry_at = setback->retry_at;
        return hinder(choice, HINDRANCE_STOCK, setback->why);
    }
    if (choice->shortfall.reason)
        return HINDRANCE_BUDGET;
    if (stale || !account->reconciled)
        return hinder(choice, HINDRANCE_PENDING, "the provider is being asked for its prices and machines");
    if (account->launching >= (account->spec->launch_interval > SECOND ? 1 : LAUNCHES_AT_ONCE))
        return hinder(choice, HINDRANCE_PENDING, "other launches at this provider go first");
    return HINDRANCE_NONE;
}

static void weigh(struct model *model, const struct need *need, struct choice *choice)
{
    const struct offer *offer = choice->offer;
    int gpus = (int)clamp64(offer->gpus, 0, NODE_GPUS_MAX);
    choice->shape =
        (struct shape){ { offer->millicpus, offer->memory, (INT64_C(1) << gpus) - 1 },
                        offer->disk ? offer->disk
                                    : max64(need->disk ? need->disk : USUAL_DISK, choice->account->cloud->least_disk),
                        .gpu_gb = offer->gpu_gb,
                        .arch = offer->arch };
    TEXT_COPY(choice->shape.gpu, offer->gpu);
    choice->disk_price = offer->disk ? 0 : scale(offer->disk_price, choice->shape.disk, GIB * 730);
    choice->cramped =
        !task_step(need->task)->resources.millicpus && offer->millicpus < gpus * CPUS_FOR_A_GPU * INT64_C(1000);

    const struct cloud *cloud = choice->account->cloud;
    ms_t left = task_time_left(need->task);
    ms_t boot = cloud->bills_from_running ? 0 : pool_boot_time(model, choice->pool->name, cloud);
    ms_t billed = max64(boot + choice->haul.time + (left ? left : USUAL_RUN), cloud->billing_minimum);
    billed = (billed + cloud->billing_step - 1) / cloud->billing_step * cloud->billing_step;
    choice->cost = (cost_of(offer->price + choice->disk_price, billed) + choice->haul.egress) * need->nodes;
    choice->why = misfit(need, choice);
    choice->hindrance = choice->why ? HINDRANCE_UNFIT : present_hindrance(model, need, choice);
}

static int by_merit(const void *left, const void *right)
{
    const struct choice *a = left, *b = right;
    /* One that is only pending is worth the moment's wait. */
    const int64_t differences[] = {
        max64(a->hindrance, HINDRANCE_PENDING) - max64(b->hindrance, HINDRANCE_PENDING),
        a->strikes - b->strikes,
        (a->cost + a->cramped * a->cost / 4) - (b->cost + b->cramped * b->cost / 4),
        a->pool - b->pool,
        strcmp(a->account->cloud->name, b->account->cloud->name),
        a->account == b->account ? a->offer - b->offer : 0,
    };
    for (size_t i = 0; i < COUNT(differences); i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return 0;
}

static void add_account(struct model *model, const struct need *need, struct choice choice, bool unfit,
                        struct choices *all)
{
    choice.haul = data_haul(model, need->task, choice.account->cloud);
    all->items = xrealloc(all->items, all->count + choice.account->offer_count, sizeof choice);
    for (size_t i = 0; i < choice.account->offer_count; i++) {
        struct choice *next = &all->items[all->count];
        *next = choice;
        next->offer = &choice.account->offers[i];
        weigh(model, need, next);
        all->count += unfit || next->hindrance != HINDRANCE_UNFIT;
    }
}

struct choices offers_rank(struct model *model, const struct need *need, bool unfit)
{
    const struct fleet_spec *policy = model->policy;
    struct choices all = { 0 };
    for (size_t p = 0; p < policy->burst.count; p++) {
        const struct pool_spec *pool = &policy->burst.items[p];
        for (size_t a = 0; a < policy->providers.count; a++) {
            struct account *account = map_get(&model->accounts, policy->providers.items[a].cloud->name);
            if (!pool->providers.count || strings_has(&pool->providers, account->cloud->name))
                add_account(model, need, (struct choice){ pool, account }, unfit, &all);
        }
    }
    if (all.count)
        qsort(all.items, all.count, sizeof all.items[0], by_merit);
    return all;
}

char *choice_name(const struct choice *choice)
{
    const struct offer *offer = choice->offer;
    return xasprintf("%s %s%s in %s", choice->account->cloud->name, offer->type, offer->spot ? " (spot)" : "",
                     offer->zone[0]     ? offer->zone
                     : offer->region[0] ? offer->region
                                        : "any region");
}

char *choice_hindrance(const struct choice *choice, const struct task *task)
{
    const struct run *run = task->run;
    struct shown needed = show_money(choice->shortfall.needed);
    if (choice->hindrance == HINDRANCE_MAX_COST)
        return xasprintf("it would take %s, and %s of the run's max_cost is left", needed.text,
                         show_money(run->max_cost - run->burst_cost - run->reserved).text);
    if (choice->hindrance != HINDRANCE_BUDGET)
        return xstrdup(choice->why);
    auto_free char *title = purse_title(choice->shortfall.purse, run->team);
    return xasprintf("%s cannot cover the %s that it would take%s", title, needed.text,
                     choice->shortfall.hopeless ? ", even when nothing of it is spent" : "");
}
