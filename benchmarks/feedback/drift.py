"""Queries against a database that has been migrated since the schema in the prompt was written.

The check runs the query. The truth is what a reference query found before the migration. The
schemas, questions and reference queries are model-written.
"""

import random
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from queries import one_column, rows_of
from task import Answer, Half, Task

CONTRACT = "require sql is not empty"
ROWS = 40
TYPES = {int: "INT", str: "TEXT"}
RENAME_CHANCE = 0.3
PEOPLE = [f"Person {number}" for number in range(100)]
TITLES = [f"Title {number}" for number in range(100)]


@dataclass(frozen=True)
class Column:
    name: str
    new_name: str
    values: Sequence
    scale: int = 1
    """The migration also multiplies the values by this, as from dollars to cents."""


@dataclass(frozen=True)
class Table:
    name: str
    new_name: str
    columns: list[Column]
    questions: dict[str, str]
    """Each with its reference query, in which `{}` is the FROM clause."""


TUNING = [
    Table(
        "employees",
        "staff",
        [
            Column("name", "full_name", PEOPLE),
            Column("department", "team", ["sales", "legal", "support"]),
            Column("salary", "annual_pay", range(30_000, 90_000, 500)),
            Column("hired", "start_year", range(2015, 2022)),
        ],
        {
            "How many employees work in legal?": "count(*) {} WHERE department = 'legal'",
            "What is the highest salary in sales?": "max(salary) {} WHERE department = 'sales'",
            "What are the names of those hired before 2018?": "name {} WHERE hired < 2018",
            "What is the name of the best paid employee?": "name {} ORDER BY salary DESC LIMIT 1",
            "How many employees earn over 60000?": "count(*) {} WHERE salary > 60000",
            "Which departments are there? Give each once.": "DISTINCT department {}",
        },
    ),
    Table(
        "parcels",
        "shipments",
        [
            Column("recipient", "addressee", PEOPLE),
            Column("carrier", "courier", ["post", "rail", "air"]),
            Column("weight_kg", "weight_g", range(1, 60), scale=1000),
            Column("status", "state", ["sent", "lost", "delivered"]),
        ],
        {
            "How many parcels are lost?": "count(*) {} WHERE status = 'lost'",
            "Who are the recipients of parcels over 40 kg?": "recipient {} WHERE weight_kg > 40",
            "Which carrier has the heaviest parcel?": "carrier {} ORDER BY weight_kg DESC LIMIT 1",
            "How many parcels go by the carrier air?": "count(*) {} WHERE carrier = 'air'",
            "Who are the recipients of delivered parcels?": (
                "recipient {} WHERE status = 'delivered'"
            ),
            "How many different carriers are there?": "count(DISTINCT carrier) {}",
        },
    ),
]
REPORTED = [
    Table(
        "books",
        "catalog",
        [
            Column("title", "book_title", TITLES),
            Column("genre", "category", ["crime", "poetry", "travel"]),
            Column("pages", "page_count", range(80, 700)),
            Column("published", "release_year", range(1990, 2000)),
        ],
        {
            "List the titles in the genre poetry.": "title {} WHERE genre = 'poetry'",
            "Give the mean number of pages of crime books.": "avg(pages) {} WHERE genre = 'crime'",
            "Give the title of the shortest book.": "title {} ORDER BY pages LIMIT 1",
            "Count the books published after 1995.": "count(*) {} WHERE published > 1995",
            "Give the first year in which a book was published.": "min(published) {}",
            "List the ids of the books with under 200 pages.": "id {} WHERE pages < 200",
            "Give the total pages of all books.": "sum(pages) {}",
            "List the titles of the 3 longest books.": "title {} ORDER BY pages DESC LIMIT 3",
        },
    ),
    Table(
        "tickets",
        "issues",
        [
            Column("subject", "summary", TITLES),
            Column("owner", "assignee", ["ana", "raj", "mei"]),
            Column("priority", "severity", ["low", "medium", "high"]),
            Column("replies", "comment_count", range(60)),
        ],
        {
            "Count the tickets of high priority.": "count(*) {} WHERE priority = 'high'",
            "List the subjects of the tickets that raj owns.": "subject {} WHERE owner = 'raj'",
            "Give the owner of ticket 7.": "owner {} WHERE id = 7",
            "Give the id of the ticket with most replies.": "id {} ORDER BY replies DESC LIMIT 1",
            "Give the total replies to the tickets that mei owns.": (
                "sum(replies) {} WHERE owner = 'mei'"
            ),
            "Count the low priority tickets that ana owns.": (
                "count(*) {} WHERE priority = 'low' AND owner = 'ana'"
            ),
            "Give the mean number of replies.": "avg(replies) {}",
            "List the subjects of tickets with over 45 replies.": "subject {} WHERE replies > 45",
        },
    ),
    Table(
        "flights",
        "departures",
        [
            Column("airline", "operator", ["Norda", "Solair", "Kite"]),
            Column("destination", "arrival_city", ["Rome", "Quito", "Seoul"]),
            Column("fare_dollars", "fare_cents", range(50, 900), scale=100),
            Column("seats", "capacity", range(40, 300)),
        ],
        {
            "Count the flights to Quito.": "count(*) {} WHERE destination = 'Quito'",
            "Give the airline with the cheapest flight.": (
                "airline {} ORDER BY fare_dollars LIMIT 1"
            ),
            "Give the total seats of the airline Kite.": "sum(seats) {} WHERE airline = 'Kite'",
            "Count the flights that cost over 500 dollars.": "count(*) {} WHERE fare_dollars > 500",
            "List the ids of the flights to Rome.": "id {} WHERE destination = 'Rome'",
            "Give the most seats on any flight.": "max(seats) {}",
            "Give the destination of flight 12.": "destination {} WHERE id = 12",
            "Give the lowest fare to Seoul, in dollars.": (
                "min(fare_dollars) {} WHERE destination = 'Seoul'"
            ),
        },
    ),
    Table(
        "students",
        "learners",
        [
            Column("surname", "last_name", PEOPLE),
            Column("course", "programme", ["law", "music", "physics"]),
            Column("score", "mark", range(20, 100)),
            Column("absences", "days_missed", range(8)),
        ],
        {
            "List the surnames of those who study music.": "surname {} WHERE course = 'music'",
            "Give the mean score in law.": "avg(score) {} WHERE course = 'law'",
            "Count the students with a score under 50.": "count(*) {} WHERE score < 50",
            "Give the surname of the student with the top score.": (
                "surname {} ORDER BY score DESC LIMIT 1"
            ),
            "Give the total absences in physics.": "sum(absences) {} WHERE course = 'physics'",
            "List the ids of those with over 5 absences.": "id {} WHERE absences > 5",
            "Give the course of student 3.": "course {} WHERE id = 3",
            "Give the gap between the top and bottom scores.": "max(score) - min(score) {}",
        },
    ),
]


def schema_of(name: str, columns: dict[str, list]) -> str:
    typed = [f"{column} {TYPES[type(values[0])]}" for column, values in columns.items()]
    return f"CREATE TABLE {name} (id INT, {', '.join(typed)});"


def database_of(name: str, columns: dict[str, list]) -> bytes:
    rows = zip(range(1, ROWS + 1), *columns.values(), strict=True)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(schema_of(name, columns))
        database.executemany(f"INSERT INTO {name} VALUES (?{', ?' * len(columns)})", rows)
        database.commit()
        return database.serialize()


def values_of(column: Column, draw: random.Random) -> list:
    # Distinct where they can be, so that "the largest" names one row.
    if len(column.values) >= ROWS:
        return draw.sample(column.values, ROWS)
    return draw.choices(column.values, k=ROWS)


def task_of(table: Table, question: str, draw: random.Random) -> Task:
    before, after = {}, {}
    for column in table.columns:
        values = values_of(column, draw)
        before[column.name] = values
        if draw.random() < RENAME_CHANCE:
            after[column.new_name] = [value * column.scale for value in values]
        else:
            after[column.name] = values
    name = table.name
    if draw.random() < RENAME_CHANCE / 2:
        name = table.new_name
    migrated = database_of(name, after)
    reference = "SELECT " + table.questions[question].format(f"FROM {table.name}")
    truth = Counter(rows_of(reference, database_of(table.name, before)))

    def runs(answer: Answer) -> bool | str:
        try:
            return one_column(rows_of(answer["sql"], migrated))
        except sqlite3.Error as error:
            return f"{error}. The database has: {name} (id, {', '.join(after)})."

    def is_right(answer: Answer) -> bool:
        return Counter(rows_of(answer["sql"], migrated)) == truth

    schema = schema_of(table.name, before)
    options = {
        "goal": f"Write an SQLite query for this table.\n{schema}\n{question}",
        "checks": {"the query gives one column": runs},
    }
    return Task("drifted schemas", CONTRACT, options, is_right)


def tasks(half: Half) -> list[Task]:
    draw = random.Random(0)
    found = []
    for table in {"tuning": TUNING, "reported": REPORTED}[half]:
        for question in table.questions:
            found.append(task_of(table, question, draw))
    draw.shuffle(found)
    return found
