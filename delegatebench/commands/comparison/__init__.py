"""Setting one result against another, in time and in structure: what compare, gate and sweep share."""
