# Every source is read at once. One that fails leaves null, and the digest names it.
inputs:
  days: 3
  language: English # of the summaries
  labels: # the digest's own words
    title: Digest of
    quiet: Nothing in the last {days} days.
    no_summary: The model gave no summary.
    cut: Not complete
    dead: Could not be read
  feeds:
    - https://lwn.net/headlines/rss
    - https://news.ycombinator.com/rss
  pages:
    - https://www.python.org/downloads/

plan:
  - id: feeds
    for_each: ${{ inputs.feeds }}
    action: read_feed
    input: {url: "${{ item }}", days: "${{ inputs.days }}"}
    timeout: 30
    on_failure: continue

  - id: pages
    for_each: ${{ inputs.pages }}
    action: read_url
    input: {url: "${{ item }}", max_characters: 4000}
    timeout: 30
    on_failure: continue

  # One short request a source, so that any number of sources fits a small model's window.
  - id: feed_summaries
    for_each: ${{ feeds }}
    when: item != null && size(item.entries) > 0
    on_failure: continue
    plan:
      - id: news
        action: template
        input:
          values: {entries: "${{ item.entries }}"}
          text: |
            {% for entry in (entries | sort(attribute="date", reverse=true))[:20] -%}
            - {{ entry.title }}: {{ entry.summary[:300] }}
            {% endfor %}
      - id: summary
        action: ask
        input:
          max_tokens: 400
          prompt: |
            ${{ news }}
            Summarise the news above in at most three sentences of plain text. Add nothing.
            Write in ${{ inputs.language }}.

  - id: page_summaries
    for_each: ${{ pages }}
    when: item != null
    action: ask
    input:
      max_tokens: 400
      prompt: |
        ${{ item }}

        Summarise the page above in at most three sentences of plain text. Add nothing.
        Write in ${{ inputs.language }}.
    on_failure: continue

  - id: digest
    action: template
    input:
      values:
        inputs: ${{ inputs }}
        date: ${{ job.date }}
        feeds: ${{ feeds }}
        pages: ${{ pages }}
        feed_summaries: ${{ feed_summaries }}
        page_summaries: ${{ page_summaries }}
      # The macro `text` keeps what a source or the model wrote from becoming Markdown or HTML.
      text: |
        {% macro text(words) -%}
        {% for c in words.split() | join(" ") %}{{ "\\" if c in "\\`*_[]<>#|~&" }}{{ c }}{% endfor %}
        {%- endmacro -%}
        {% macro link(title, url) -%}
        {% if url.startswith(("http://", "https://")) -%}
        [{{ text(title or url) }}](<{% for c in url %}{{ c | urlencode if c in "<> \\" else c }}{% endfor %}>)
        {%- else %}{{ text(title or url) }}{% endif %}
        {%- endmacro -%}
        {% set dead = [] -%}
        # {{ inputs.labels.title }} {{ date }}
        {% for feed in feeds %}{% set url = inputs.feeds[loop.index0] -%}
        {% if feed is none %}{{ dead.append(url) or "" }}{% else %}
        ## {{ link(feed.title, url) }}

        {% if feed.entries -%}
        {{ text(feed_summaries[loop.index0] or inputs.labels.no_summary) }}

        {% for entry in feed.entries | sort(attribute="date", reverse=true) -%}
        - {{ entry.date[:10] }} {{ link(entry.title, entry.link) }}
        {% endfor %}{% else -%}
        {{ inputs.labels.quiet | replace("{days}", inputs.days | string) }}
        {% endif %}{% if feed.cut is defined %}
        {{ inputs.labels.cut }}: {{ text(feed.cut) }}.
        {% endif %}{% endif %}{% endfor -%}
        {% for page in pages %}{% set url = inputs.pages[loop.index0] -%}
        {% if page is none %}{{ dead.append(url) or "" }}{% else %}
        ## {{ link(url, url) }}

        {{ text(page_summaries[loop.index0] or inputs.labels.no_summary) }}
        {% endif %}{% endfor -%}
        {% if dead %}
        ## {{ inputs.labels.dead }}

        {% for url in dead -%}
        - {{ link(url, url) }}
        {% endfor %}{% endif -%}

  - id: save
    when: feeds.exists(feed, feed != null) || pages.exists(page, page != null)
    action: write_file
    input: {path: "${{ job.date }}.md", content: "${{ digest }}"}

output: ${{ digest }}

checks: # with no source at all the job fails, and an earlier digest of today stays
  - feeds.exists(feed, feed != null) || pages.exists(page, page != null)
