"""Questions about a made-up shop. The checks run the query; the truth is a reference query's rows.

The questions and the reference queries are model-written.
"""

import random
import sqlite3
from collections import Counter
from contextlib import closing

from task import Task

from liminate_invariant import Check

CONTRACT = "forbid sql is empty"
SCHEMA = """\
CREATE TABLE customers (id, name, city, age);
CREATE TABLE products (id, title, category, price);
CREATE TABLE orders (id, customer_id, product_id, quantity, year);"""

VALUES = {
    "city": ["Oslo", "Lima", "Cairo", "Perth"],
    "category": ["toys", "books", "tools", "food"],
    "age": [25, 35, 45, 55],
    "price": [15, 30, 50, 70],
    "year": [2021, 2022, 2023, 2024],
    "n": [2, 3, 4, 5],
}
_BUYERS = "orders JOIN customers c ON c.id = customer_id"
_SALES = "orders JOIN products p ON p.id = product_id"
QUESTIONS = {
    "How many customers live in {city}?": "count(*) FROM customers WHERE city = '{city}'",
    "What are the names of the customers older than {age}?": (
        "name FROM customers WHERE age > {age}"
    ),
    "What is the average age in {city}?": "avg(age) FROM customers WHERE city = '{city}'",
    "What is the name of the oldest customer in {city}?": (
        "name FROM customers WHERE city = '{city}' ORDER BY age DESC LIMIT 1"
    ),
    "What are the names of the {n} youngest customers?": (
        "name FROM customers ORDER BY age LIMIT {n}"
    ),
    "How many customers are younger than {age}?": "count(*) FROM customers WHERE age < {age}",
    "Which cities have a customer older than {age}? Give each once.": (
        "DISTINCT city FROM customers WHERE age > {age}"
    ),
    "What are the titles of the products that cost less than {price}?": (
        "title FROM products WHERE price < {price}"
    ),
    "What is the highest price in the category {category}?": (
        "max(price) FROM products WHERE category = '{category}'"
    ),
    "What is the title of the cheapest product in the category {category}?": (
        "title FROM products WHERE category = '{category}' ORDER BY price LIMIT 1"
    ),
    "How many products cost more than {price}?": "count(*) FROM products WHERE price > {price}",
    "What are the titles of the {n} most expensive products?": (
        "title FROM products ORDER BY price DESC LIMIT {n}"
    ),
    "What do products in the category {category} cost on average?": (
        "avg(price) FROM products WHERE category = '{category}'"
    ),
    "How many orders were placed in {year}?": "count(*) FROM orders WHERE year = {year}",
    "What total quantity was ordered in {year}?": "sum(quantity) FROM orders WHERE year = {year}",
    "How many different customers ordered in {year}?": (
        "count(DISTINCT customer_id) FROM orders WHERE year = {year}"
    ),
    "What are the ids of the orders with a quantity above {n}?": (
        "id FROM orders WHERE quantity > {n}"
    ),
    "What was the largest quantity in one order in {year}?": (
        "max(quantity) FROM orders WHERE year = {year}"
    ),
    "How many orders came from customers in {city}?": (
        f"count(*) FROM {_BUYERS} WHERE city = '{{city}}'"
    ),
    "What are the names of the customers who ordered in {year}? Give each once.": (
        f"DISTINCT name FROM {_BUYERS} WHERE year = {{year}}"
    ),
    "How many orders came from customers older than {age}?": (
        f"count(*) FROM {_BUYERS} WHERE age > {{age}}"
    ),
    "What total quantity of products in the category {category} was ordered?": (
        f"sum(quantity) FROM {_SALES} WHERE category = '{{category}}'"
    ),
    "What was the revenue (price times quantity) in {year}?": (
        f"sum(price * quantity) FROM {_SALES} WHERE year = {{year}}"
    ),
    "How many orders were for products that cost more than {price}?": (
        f"count(*) FROM {_SALES} WHERE price > {{price}}"
    ),
}


def shop() -> bytes:
    draw = random.Random(0)
    ages = draw.sample(range(18, 75), 30)
    prices = draw.sample(range(3, 95), 25)
    tables = {
        "customers": [(f"Customer {a}", draw.choice(VALUES["city"]), a) for a in ages],
        "products": [(f"Product {p}", draw.choice(VALUES["category"]), p) for p in prices],
        "orders": [
            (draw.randint(1, 30), draw.randint(1, 25), draw.randint(1, 9), year)
            for year in draw.choices(VALUES["year"], k=90)
        ],
    }
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        for table, rows in tables.items():
            for number, row in enumerate(rows, start=1):
                database.execute(
                    f"INSERT INTO {table} VALUES (?{', ?' * len(row)})", (number, *row)
                )
        database.commit()
        return database.serialize()


SHOP = shop()


def rows_of(sql: str, image: bytes = SHOP) -> list[tuple]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(image)
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # So that it can write no file.
        database.set_progress_handler(lambda: True, 5_000_000)
        return database.execute(sql).fetchall()


def one_column(rows: list[tuple]) -> bool | str:
    if not rows or rows == [(None,)]:
        return "The query found nothing."
    if len(rows[0]) != 1:
        return f"The query gives {len(rows[0])} columns. It must give one."
    return True


def gives_one_column(query: dict) -> bool | str:
    return one_column(rows_of(query["sql"]))


def task_of(question: str, reference: str) -> Task:
    options = {
        "goal": f"Write an SQLite query for these tables.\n{SCHEMA}\nQuestion: {question}",
        "checks": {"the query gives one column": Check(gives_one_column, fails_on=sqlite3.Error)},
    }
    truth = Counter(rows_of(f"SELECT {reference}"))
    return Task("queries", CONTRACT, options, lambda query: Counter(rows_of(query["sql"])) == truth)


def tasks() -> list[Task]:
    """Even and odd places never share a question, so the two halves do not either."""
    questions = list(QUESTIONS.items())
    random.Random(0).shuffle(questions)
    found = []
    for place in range(4):
        setting = {name: values[place] for name, values in VALUES.items()}
        for question, reference in questions:
            found.append(task_of(question.format(**setting), reference.format(**setting)))
    return found
