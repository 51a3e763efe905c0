"""What every model is made of, and what every verb is written against."""
