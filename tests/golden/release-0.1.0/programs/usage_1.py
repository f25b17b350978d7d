import turnlog

with turnlog.open() as log:
    for row in log.usage("day,model", since="7d").rows:
        print(row.day, row.model, row.cost)
    print(log.tool_usage().total.errors, log.cache_misses().extra_cost)
