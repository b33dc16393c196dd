"""A Django application in one file: a query, a form and a template for each request."""

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"],
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
django.setup()

from django import forms, http, template, urls  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.core import management, wsgi  # noqa: E402

management.call_command("migrate", verbosity=0)
User.objects.bulk_create(User(username=f"user <{i}>", email=f"{i}@example.com") for i in range(200))
PAGE = template.Template(
    "{% for user in users %}<li>{{ user.username|title }} {{ user.date_joined|date:'c' }}"
    " {{ user.email|urlize }}{% endfor %}{{ form.as_p }}"
)


class Search(forms.Form):
    text = forms.CharField()
    since = forms.DateField(required=False)


def page(request):
    users = User.objects.filter(username__contains="1").order_by("-email")[:40]
    context = template.Context({"users": users, "form": Search(request.GET)})
    return http.HttpResponse(PAGE.render(context))


urlpatterns = [urls.path("", page)]
application = wsgi.get_wsgi_application()
