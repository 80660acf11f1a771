# The build context is coverage/. The resolver needs nothing of the loop.
FROM apify/actor-python:3.13
RUN pip install --no-cache-dir "apify>=4.1,<5" "pydantic>=2.12,<3" "rfc8785>=0.1.4"
COPY liminate_coverage ./liminate_coverage
CMD ["python", "-m", "liminate_coverage.actor"]
