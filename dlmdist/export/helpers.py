"""The functions that exported Python may hold. Their source is copied into it, so they use nothing but builtins."""


def number(value: object, missing: tuple) -> float:
    """NaN where the value is missing."""
    if value is None or str(value).strip().lower() in missing:
        return float("nan")
    found = float(value)  # type: ignore[arg-type]
    return float("nan") if found in missing else found


def shortest(text: str) -> str:
    """A numeral as a number would print: "02" and "2.0" become "2"."""
    sign, digits = ("-", text[1:]) if text.startswith("-") else ("", text.removeprefix("+"))
    whole, _, fraction = digits.replace(",", ".").partition(".")
    if not (whole.isdecimal() and (fraction + "0").isdecimal()):
        return text
    return f"{sign}{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".removesuffix(".")


def category(value: object, missing: tuple, spellings: dict, codes: bool = False) -> str | None:
    """None where the value is missing. `spellings` maps other ways to write a category, or to store it as a number."""
    text = str(value).strip().replace("\xa0", " ")
    if value is None or text in missing or shortest(text) in missing:
        return None
    if codes or not isinstance(value, str):
        text = shortest(text)
    if not isinstance(value, str) and ("number", text) in spellings:
        return str(spellings["number", text])
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return str(spellings.get(text, text))


def clock(value: object, missing: tuple) -> dict:
    """The time in seconds since 1970, and its hour, weekday and month, from a date or its ISO text."""
    text = str(value).strip()
    if value is None or text.lower() in missing:
        return {"time": float("nan"), "hour": float("nan"), "weekday": None, "month": None}
    if text[4:5] + text[7:8] != "--" or text[-1] in "mM":
        raise ValueError(f"write the date {text!r} as 2020-12-31 or 2020-12-31 23:59:59")
    year, month, day = int(text[:4]), int(text[5:7]), int(text[8:10])
    digits = text[11 : len(text) - len(text[11:].lstrip("0123456789:."))]
    hour, minute, second = (float(part or 0) for part in [*digits.split(":"), "", ""][:3])
    year -= month < 3  # so that a leap day ends its year
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469
    time = days * 86_400 + 3600 * hour + 60 * minute + second
    return {"time": time, "hour": hour, "weekday": (days + 3) % 7, "month": month - 1}


def total(terms: object) -> float:
    """Adds from left to right. The builtin `sum` would round in another way."""
    result = 0.0
    for term in terms:  # type: ignore[attr-defined]
        result += term
    return result


def difference(value: object, anchor: object, mismatch: float, squared: bool) -> float:
    """One column's share of a distance. A number that is missing on one side is one unit away."""
    if mismatch:
        return 0.0 if value == anchor else mismatch
    if value != value or anchor is None:
        return 0.0 if value != value and anchor is None else 1.0
    gap = abs(value - anchor)  # type: ignore[operator]
    return float(gap * gap if squared else gap)


def product(value: object, anchor: object, mismatch: float) -> float:
    """One column's share of a dot product. A missing number counts as 0."""
    if mismatch:
        return mismatch if value == anchor else 0.0
    return 0.0 if value != value or anchor is None else float(value * anchor)  # type: ignore[operator]


def cosine(dot: float, anchor_length: float, squared_norm: float) -> float:
    if not (anchor_length and squared_norm):
        return 0.0
    # One exact step of Newton's method rounds the root correctly, which ** 0.5 does not promise.
    (top, bottom), (root, unit) = squared_norm.as_integer_ratio(), (squared_norm**0.5).as_integer_ratio()
    return float(dot / (anchor_length * ((root * root * bottom + top * unit * unit) / (2 * root * unit * bottom))))


def exp(power: float) -> float:
    """For a power that is not positive. The series is summed in whole numbers, so the result is rounded correctly."""
    if power < -746:
        return 0.0
    top, bottom = (-power).as_integer_ratio()
    one = term = 1 << 160
    series = step = 0
    while term:
        series, step = series + term, step + 1
        term = term * top // (bottom * step)
    return one / series
