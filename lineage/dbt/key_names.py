"""Whether a column is named as a key. `sql.tested_constraints` says which keys the tests show."""

import re

_KEY_NAME = re.compile(r"(^|_)(id|key|sk|pk|fk)$", re.IGNORECASE)


def is_key_name(column: str) -> bool:
    """True of `id`, `order_id`, `date_key` and `customer_sk`. The key may be another table's."""
    return bool(_KEY_NAME.search(column))
