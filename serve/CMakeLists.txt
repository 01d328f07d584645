# The server behind `shapelane serve`.
