site_name: zach-keras
use_directory_urls: false
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members: false
            heading_level: 3
            separate_signature: true
            docstring_options: {warn_unknown_params: false}
nav:
  - index.md
  - tutorial.md
  - glossary.md
  - Guides: [own-images.md, data.md, numbers.md, tasks.md, labelling.md, choosing.md, python.md, pilot.md, journal.md, export.md, serving.md, devices.md]
  - Reference: [reference.md, scores.md, tuned.md, models.md, run-folder.md, speed.md, credit.md, contributing.md]
  - The papers: [fewshot.md, study.md, mdmlp.md]
  - Results:
      - results/native.md
      - results/tuned.md
      - results/tasks.md
      - results/labelling.md
      - results/journal.md
      - results/pilot.md
      - results/robustness.md
      - results/intervals.md
      - results/reading.md
      - results/speed.md
      - results/zach-vit.md
      - results/mdmlp.md
